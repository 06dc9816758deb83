#!/usr/bin/env bash
# Run a command as a node of a cluster would: with a mount of its own over a shared folder.
#
#   tools/node_mount.sh KIND SKEW FOLDER COMMAND...
#
# KIND `nfs` is bindfs: equal inodes, and attributes and missing names cached for 3 s.
# KIND `bucket` is sshfs over a pipe: also inodes of its own, times in whole seconds, and no ctime.
# With either, an flock holds on this node only.
# SKEW, such as -150 or +0 seconds, sets the clock by which sshfs dates a file that is touched.
# The command has its own process namespace, so killing this script kills the whole node.
# Needs root, and Debian's bindfs, sshfs, vde2, openssh-sftp-server and faketime.
set -euo pipefail

if [ "$1" != --inside ]; then
    exec unshare --mount --pid --fork --kill-child --mount-proc "$0" --inside "$@"
fi
kind=$2 skew=$3 folder=$4
shift 4

server=/run/tensorbake-file-server
mkdir -p "$server"
mount --bind "$folder" "$server"
cached=attr_timeout=3,entry_timeout=3,negative_timeout=3
case $kind in
nfs) bindfs -f -o "nonempty,$cached" "$server" "$folder" & ;;
bucket)
    NO_FAKE_STAT=1 FAKETIME=$skew dpipe /usr/lib/openssh/sftp-server = \
        env 'LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1' \
        sshfs ":$server" "$folder" -o "passive,$cached,dcache_timeout=3" &
    ;;
*) echo "error: KIND is nfs or bucket, not $kind" >&2 && exit 2 ;;
esac
for _ in $(seq 200); do
    if [[ $(findmnt --noheadings --output FSTYPE --mountpoint "$folder") == *fuse* ]]; then
        cd "$PWD" # It may lie under the mount.
        "$@" && exit || exit
    fi
    sleep 0.05
done
echo "error: $folder could not be mounted" >&2
exit 1
