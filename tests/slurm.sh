#!/usr/bin/env bash
# A one-node Slurm on this machine, for the tests. Needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
#
# usage: tests/slurm.sh start|stop
#
# It has its own configuration, key, ports and state, so an existing Slurm installation is unaffected.
set -euo pipefail
state_directory=${TMPDIR:-/tmp}/snrplda-slurm-$UID
export SLURM_CONF=$state_directory/slurm.conf PATH=$PATH:/usr/sbin

print_configuration() {
  # Slurm can bind only to the hostname's address, so do so if that is loopback. Otherwise only munge restricts access.
  if [[ $(getent ahostsv4 "$(hostname)") == "127.0.0.1 "* ]]; then
    echo CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
  fi
  cat <<CONF
ClusterName=snrplda
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthType=auth/munge
AuthInfo=socket=$state_directory/munge.socket
StateSaveLocation=$state_directory/controller
SlurmdSpoolDir=$state_directory/node
SlurmctldPidFile=$state_directory/slurmctld.pid
SlurmdPidFile=$state_directory/slurmd.pid
SlurmctldLogFile=$state_directory/slurmctld.log
SlurmdLogFile=$state_directory/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=2
NodeName=local NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=local Default=YES MaxTime=INFINITE State=UP
PartitionName=short Nodes=local MaxTime=10 State=UP
CONF
}

wait_until() {
  local deadline=$((SECONDS + 30))
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.2
  done
}

is_node_up() { [[ $(sinfo --noheader --partition=main --format=%t 2>/dev/null) =~ ^(idle|mix|alloc)$ ]]; }
is_queue_empty() { [[ -z $(squeue --noheader 2>/dev/null) ]]; }

# Succeeds if the pid belongs to a daemon of this cluster; another process may have reused it.
is_test_daemon() { grep -qsF "$state_directory/" "/proc/$1/cmdline"; }
has_exited() { ! is_test_daemon "$1"; }
read_pid() { cat "$state_directory/$1.pid" 2>/dev/null || echo none; }  # a daemon removes it on exit
is_running() { is_test_daemon "$(read_pid "$1")"; }

start_cluster() {
  if is_running slurmctld && is_running slurmd && is_node_up; then return; fi
  stop_cluster
  mkdir -m 755 "$state_directory" "$state_directory/controller" "$state_directory/node"
  print_configuration >"$SLURM_CONF"
  (umask 077 && head -c 128 /dev/urandom >"$state_directory/munge.key")
  munged --key-file="$state_directory/munge.key" --socket="$state_directory/munge.socket" \
    --pid-file="$state_directory/munged.pid" --log-file="$state_directory/munged.log" \
    --seed-file="$state_directory/munged.seed" </dev/null
  slurmctld -c -f "$SLURM_CONF" </dev/null
  slurmd -c -f "$SLURM_CONF" -N local </dev/null
  if ! wait_until is_node_up; then
    tail -n 20 "$state_directory"/*.log >&2
    stop_cluster
    echo "$0: Slurm did not start" >&2
    exit 1
  fi
}

stop_cluster() {
  [[ -e $state_directory ]] || return 0
  [[ -O $state_directory ]] || { echo "$0: $state_directory belongs to another user; set TMPDIR" >&2 && exit 1; }
  if is_running slurmctld; then
    scancel --me && wait_until is_queue_empty || echo "$0: some jobs did not end" >&2
  fi
  for daemon in slurmd slurmctld munged; do
    pid=$(read_pid $daemon)
    if is_test_daemon "$pid"; then
      kill "$pid" || true
      wait_until has_exited "$pid" || kill -KILL "$pid"
    fi
  done
  rm -rf "$state_directory"
}

case ${1:-} in
  start) start_cluster && echo "export SLURM_CONF=$SLURM_CONF" ;;
  stop) stop_cluster ;;
  *) echo "usage: $0 start|stop" >&2 && exit 2 ;;
esac
