#!/usr/bin/env bash
# Evaluates the curriculum where a difference could show: on tests degraded only by channels, and with strong vectors.
#
# usage: local/curriculum_experiment.sh DATA WORK [CONF...]
# DATA is as for run.sh. If it has test/utt2condition, only the tests of the condition `clean` are used.
# By default the confs are curriculum_network, curriculum_robust and curriculum.

set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if [[ ! -d ${1:-} || -z ${2:-} ]]; then
  sed -n '2,/^$/s/^# \{0,1\}//p' "$0"
  exit 1
fi
source "$root/path.sh"
data_directory=$(realpath "$1")
work_directory=$2
conf_names=(curriculum_network curriculum_robust curriculum)
if (($# > 2)); then
  conf_names=("${@:3}")
fi

if [[ -e $data_directory/test/utt2condition ]]; then
  clean_directory=$work_directory/data
  mkdir -p "$clean_directory"
  ln -sf --target-directory="$clean_directory" "$data_directory/train" "$data_directory/enroll"
  "$root/utils/subset_data_dir.py" --subset=utt2condition=clean "$data_directory/test" "$clean_directory/test"
  "$root/local/restrict_trials.py" "$data_directory/trials" "$data_directory/enroll" "$clean_directory/test" \
    "$clean_directory/trials"
  data_directory=$clean_directory
fi

for conf_name in "${conf_names[@]}"; do
  experiment_directory=$work_directory/$conf_name
  "$root/run.sh" --data "$data_directory" --conf "$root/conf/$conf_name.conf" --exp "$experiment_directory" >&2
  for sweep in seeds grades; do
    printf '\n%s: %s\n\n' "$conf_name" "$sweep"
    "$root/local/sweep_curriculum.py" "$sweep" "$experiment_directory"
  done
done
