#!/usr/bin/env bash
# A real Slurm of three nodes on loopback, for the cluster tests. For a disposable Debian, as root.
#
#   tools/local_slurm.sh start | stop
#   tools/local_slurm.sh kill NODE | boot NODE     a power cut, and a start with a fresh mount
#   tools/local_slurm.sh on NODE COMMAND...        run a command there, in the current folder
#
# Each node has a mount of its own over /var/tmp/tensorbake-slurm/shared, and a clock of its own.
# Python has no flock on node1 and node2. On node3 a lock holds for that node alone.
# A job in the partition `urgent` has those of `main` requeued, and those of `spare` cancelled.
set -euo pipefail

state=/var/tmp/tensorbake-slurm
# Snakemake's plugin strips SLURM_CONF from its jobs, so the file must lie in the default place.
conf=/etc/slurm/slurm.conf
marker="# Written by tensorbake's tools/local_slurm.sh"
host=$(hostname -s)
declare -A mounts=([node1]=nfs [node2]=bucket [node3]=bucket)
declare -A skews=([node1]=+120 [node2]=-180 [node3]=+180)

fail() {
    echo "error: $*" >&2
    exit 1
}

start() {
    [ ! -e "$conf" ] || fail "$conf exists. If this script wrote it, run it with 'stop' first."
    # The daemons listen on the address of the host's name.
    address=$(getent ahostsv4 "$host" | awk 'NR == 1 { print $1 }')
    [[ $address == 127.* ]] || fail "$host does not resolve to a loopback address"
    if [ "$(command -v slurmctld bindfs sshfs dpipe faketime | wc -l)" -lt 5 ]; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
            slurmctld slurmd slurm-client munge bindfs sshfs vde2 openssh-sftp-server faketime
    fi
    mkdir -m 755 "$state" "$state/controller" "$state/shared"
    (umask 077 && head -c 128 /dev/urandom >"$state/munge.key")
    cat >"$conf" <<EOF
$marker
ClusterName=tensorbake
SlurmctldHost=$host($address)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/%n
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/%n/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/%n.log
TaskProlog=$state/prolog
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=2,requeue_delay=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
SlurmdParameters=config_overrides
SlurmdTimeout=20
ReturnToService=2
NodeName=DEFAULT CPUs=4 RealMemory=32000
NodeName=node1 NodeHostname=$host NodeAddr=$address Port=17001
NodeName=node2 NodeHostname=$host NodeAddr=$address Port=17002
NodeName=node3 NodeHostname=$host NodeAddr=$address Port=17003
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=spare Nodes=ALL PriorityTier=1 PreemptMode=CANCEL
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
EOF
    printf '#!/bin/sh\necho "export PYTHONPATH=%s/$SLURMD_NODENAME"\n' "$state" >"$state/prolog"
    chmod +x "$state/prolog"
    munged --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
        --pid-file="$state/munged.pid" --log-file="$state/munged.log" --seed-file="$state/seed"
    slurmctld
    for node in "${!mounts[@]}"; do
        boot "$node"
    done
}

boot() {
    mkdir -p "$state/$1"
    # libfaketime breaks Python's timed waits, so its clock is set from within.
    cat >"$state/$1/sitecustomize.py" <<EOF
import fcntl, time
def flock(*arguments): raise OSError(524, "Unknown error 524")
if "$1" != "node3": fcntl.flock = flock
time.time = lambda real=time.time: real() ${skews[$1]}
EOF
    setsid "$(dirname "$0")/node_mount.sh" "${mounts[$1]}" "${skews[$1]}" "$state/shared" \
        slurmd -D -N "$1" </dev/null >>"$state/$1.log" 2>&1 &
    echo $! >"$state/$1.pid"
    for _ in $(seq 120); do
        sleep 0.5
        case $(sinfo --noheader --nodes="$1" --partition=main --format=%T) in
        idle | mixed | allocated) return 0 ;;
        esac
    done
    fail "$1 did not come up; see $state/*.log"
}

# Ends the process that a file names, if it still is that program.
end() {
    pid=$(cat "$state/$1.pid" 2>/dev/null) || return 0
    if [ "$(cat "/proc/$pid/comm" 2>/dev/null)" = "$2" ]; then
        kill -s "$3" "$pid"
        timeout 20 tail --pid="$pid" --follow /dev/null || true
    fi
    rm -f "$state/$1.pid"
}

stop() {
    [ "$(head -n 1 "$conf")" = "$marker" ] || fail "$conf was not written by this script"
    for node in "${!mounts[@]}"; do
        end "$node" unshare KILL
    done
    end slurmctld slurmctld TERM
    end munged munged TERM
    rm -rf "$conf" "$state"
}

on() {
    namespaces=/proc/$(cat "$state/$1.pid")/ns
    exec nsenter --mount="$namespaces/mnt" --pid="$namespaces/pid_for_children" \
        env --chdir="$PWD" PYTHONPATH="$state/$1" "${@:2}"
}

case "${1:-}" in
start | stop) "$1" ;;
boot | on) "$1" "${@:2}" ;;
kill) end "$2" unshare KILL ;;
*) fail "usage: $0 start | stop | kill NODE | boot NODE | on NODE COMMAND..." ;;
esac
