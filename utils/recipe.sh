# shellcheck shell=bash
# The functions that run.sh is written with. Each is a request to the scheduler, a Python coprocess that holds the plan.
# Descriptors: 3 is the shell's standard output, for the scheduler; 4 carries replies; 5 carries requests.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Prints "  NUMBER<tab>TITLE" for each stage of the calling script.
list_stages() { sed -n 's/^[a-z]* stage \([0-9]*\) "\([^"]*\)".*/  \1\t\2/p' "$0"; }

# Prints the calling script's header comment, and its stages.
print_help() {
  sed -n '2,/^$/s/^# \{0,1\}//p' "$0"
  printf '\nstages:\n%s\n' "$(list_stages)"
}

stop_scheduler() {
  kill "$scheduler_pid" 2>/dev/null
  wait "$scheduler_pid"
  exit 130
}

# start_experiment OPTION...
start_experiment() {
  local last_stage
  if [[ " $* " =~ \ (-h|--help)\  ]]; then
    print_help
    exit
  fi
  # shellcheck source=path.sh
  if ! source "$root/path.sh"; then
    echo "run.sh: could not install the packages" >&2
    exit 1
  fi
  last_stage=$(list_stages | cut -f 1 | sort -n | tail -n 1)
  exec 3>&1
  # The scheduler ignores Ctrl-C, which reaches it once, as the SIGTERM of stop_scheduler.
  coproc { trap '' INT && exec python3 "$root/utils/conduct.py" $$ "$0" "$last_stage" "$@"; }
  scheduler_pid=$!
  exec 4<&"${COPROC[0]}" 5>&"${COPROC[1]}"
  trap stop_scheduler INT TERM
  trap : PIPE
}

# send_request NAME TOKEN...
# Puts the reply's tokens in the array `reply`, and returns false if there are none. If the scheduler has ended
# instead of replying, exits with its status.
send_request() {
  local token_count token
  printf '%s\0' $# "$@" 2>/dev/null >&5 || true
  if ! read -r -d '' -u 4 token_count; then
    wait "$scheduler_pid" || exit
    exit 0
  fi
  reply=()
  while ((token_count--)); do
    IFS= read -r -d '' -u 4 token && reply+=("$token")
  done
  ((${#reply[@]}))
}

# stage NUMBER TITLE
stage() { send_request stage "$@"; }

# job STEP FIELD...
job() {
  local -n field # refers in turn to the caller's variable of each FIELD's name
  send_request job "$1" || return
  for field in "${@:2}"; do
    send_request field "${!field}" && field=("${reply[@]}")
  done
}

# step PROGRAM ARG...
step() { send_request step "$@"; }

finish_experiment() { send_request finish; }
