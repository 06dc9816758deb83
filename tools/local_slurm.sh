#!/usr/bin/env bash
# A real single-node Slurm on loopback, for the cluster tests. For a disposable Debian, as root.
#
#   tools/local_slurm.sh start | stop
set -euo pipefail

state=/var/tmp/tensorbake-slurm
# Snakemake's plugin strips SLURM_CONF from its jobs, so the file must lie in the default place.
conf=/etc/slurm/slurm.conf
marker="# Written by tensorbake's tools/local_slurm.sh"
host=$(hostname -s)

fail() {
    echo "error: $*" >&2
    exit 1
}

start() {
    [ ! -e "$conf" ] || fail "$conf exists. If this script wrote it, run it with 'stop' first."
    # The daemons listen on the address of the host's name.
    getent ahostsv4 "$host" | head -n 1 | grep -q '^127\.' ||
        fail "$host does not resolve to a loopback address"
    if ! command -v slurmctld >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
            slurmctld slurmd slurm-client munge
    fi
    mkdir -m 755 "$state" "$state/controller" "$state/node"
    (umask 077 && head -c 128 /dev/urandom >"$state/munge.key")
    address=$(getent ahostsv4 "$host" | awk 'NR == 1 { print $1 }')
    cat >"$conf" <<EOF
$marker
ClusterName=tensorbake
SlurmctldHost=$host($address)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=$host NodeAddr=$address CPUs=8 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES State=UP
EOF
    munged --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
        --pid-file="$state/munged.pid" --log-file="$state/munged.log" --seed-file="$state/seed"
    slurmctld
    slurmd
    for _ in $(seq 60); do
        [ "$(sinfo --noheader --format=%T)" != idle ] || return 0
        sleep 0.5
    done
    fail "the node did not come up; see $state/*.log"
}

stop() {
    [ "$(head -n 1 "$conf")" = "$marker" ] || fail "$conf was not written by this script"
    scancel --user=root || true
    for daemon in slurmd slurmctld munged; do
        pid=$(cat "$state/$daemon.pid" 2>/dev/null) || continue
        if [ "$(cat "/proc/$pid/comm" 2>/dev/null)" = "$daemon" ]; then
            kill "$pid"
            timeout 20 tail --pid="$pid" --follow /dev/null || true
        fi
    done
    rm -rf "$conf" "$state"
}

case "${1:-}" in
start | stop) "$1" ;;
*) fail "usage: $0 start | stop" ;;
esac
