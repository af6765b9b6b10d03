#!/usr/bin/env bash
# Times snrplda against Kaldi, in one run on the same cores. Run nothing else meanwhile.
#
# usage: local/benchmarks/benchmark.sh BENCH [WORK [PART...]]
#   recipe   conf/kaldi.conf against the Kaldi baseline, stage by stage, and the other confs' totals (the default)
#   steps    each step on five files and on hours of BENCH/train, against Kaldi's program where there is one
#   plda     PLDA training and scoring at the curriculum paper's size, and ten million trials
#   verifier the snrplda command and the Python API, with the pretrained model and the default conf's bundle
#   large    the extractor at 2048 components and 600 dimensions, on 500 utterances
#   scale    conf/kaldi.conf on ten times the audio
# Our times are medians of three runs; RUNS sets another count. Each of CONFS runs once.
# Kaldi's programs must be on PATH. KALDI_BASELINE is the baseline's script (../shared/kaldi-baseline), and
# CONFS lists the other confs to time (default neural). AVX2=true limits a CPU with AVX-512 to AVX2.

set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

exit_with_error() {
  echo "$0: $1" >&2
  exit 1
}

if [[ ! -d ${1:-} ]]; then
  sed -n '2,/^$/s/^# \{0,1\}//p' "$0"
  exit 1
fi
source "$root/path.sh"
command -v ivector-extract >/dev/null || exit_with_error "Kaldi's programs are not on PATH"

corpus=$(realpath "$1")
work_directory=${2:-exp/benchmark}
benchmark_names=(recipe)
if (($# > 2)); then
  benchmark_names=("${@:3}")
fi
baseline_script=$(realpath -m "${KALDI_BASELINE:-$root/../shared/kaldi-baseline}")
run_count=${RUNS:-3}
other_confs=${CONFS:-default neural}
single_thread_setup='export OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1'  # for each of Kaldi's jobs

export root corpus baseline_script PATH=$root/steps:$PATH LC_ALL=C
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE  # they would limit both programs to older kernels
if [[ ${AVX2:-} == true ]]; then
  export OPENBLAS_CORETYPE=Haswell NPY_DISABLE_CPU_FEATURES='X86_V4 AVX512_ICL AVX512_SPR'
fi
mkdir -p "$work_directory"
cd "$work_directory"
: >log

# measure_command LABEL COMMAND [OPTION...] prints LABEL SECONDS GB.
measure_command() {
  "$root/local/benchmarks/measure.py" "$@" 2>>log || exit_with_error "$1 failed; see $PWD/log"
}

# measure_median COMMAND prints the line of measure_command for the run with the median duration.
measure_median() {
  for _ in $(seq "$run_count"); do
    measure_command ours "$1"
  done | sort -g -k 2 | sed -n "$(((run_count + 1) / 2))p"
}

# print_header TITLE
print_header() {
  printf '\n| %-34s | %8s | %5s | %8s | %5s | %6s |\n' "$1" "ours, s" GB "Kaldi, s" GB ratio
  echo "| ---------------------------------- | -------: | ----: | -------: | ----: | -----: |"
}

# print_row TITLE OUR_USAGE [KALDI_USAGE], where a usage is "SECONDS GB".
print_row() {
  awk -v title="$1" '{
    printf "| %-34s | %8.2f | %5.2f |", title, $1, $2
    if (NF > 2) printf " %8.2f | %5.2f | %6.1f |\n", $3, $4, $3 / $1
    else printf " %8s | %5s | %6s |\n", "", "", ""
  }' <<<"$2 ${3:-}"
}

# compare_commands TITLE OUR_COMMAND [KALDI_COMMAND] measures both, and prints their row.
compare_commands() {
  local our_result kaldi_result=''
  our_result=$(measure_median "$2")
  if [[ -n ${3:-} ]]; then
    kaldi_result=$(measure_command kaldi "$single_thread_setup; $3")
  fi
  print_row "$1" "${our_result#* }" "${kaldi_result#* }"
}

# sum_stages PATTERN prints the total seconds and the peak GB of the lines of the file `stages` whose label matches.
sum_stages() {
  awk -v pattern="^($1)\$" '
    $1 ~ pattern { seconds += $2; if ($3 > peak) peak = $3 }
    END { print seconds, peak + 0 }' stages
}

# measure_recipe NAME RUN_INDEX CONF_NAME [OPTIONS] writes the usage of each stage to NAME.stages.RUN_INDEX.
measure_recipe() {
  rm -rf "ours/$1"
  measure_command "ours-$1" \
    "\"\$root/run.sh\" --data \"\$corpus\" --conf \"\$root/conf/$3.conf\" --exp ours/$1 ${4:-}" \
    --stages='Stage (\d+)' >"$1.stages.$2"
}

# append_median_run NAME appends the stages of the run with the median duration to the file `stages`.
append_median_run() {
  local run_paths=("$1".stages.*)
  local median_index=$(((${#run_paths[@]} + 1) / 2))
  cat "$(grep -H "^ours-$1 " "${run_paths[@]}" | sort -g -k 2 | sed -n "${median_index}s/:.*//p")" >>stages
}

# print_stages TITLE NAME KALDI_TOTAL
print_stages() {
  print_header "$1"
  print_row "data check, noisy copies" "$(sum_stages "ours-$2.[012]")"
  print_row "features" "$(sum_stages "ours-$2.3")" "$(sum_stages kaldi.features)"
  print_row "UBM" "$(sum_stages "ours-$2.4")" "$(sum_stages kaldi.ubm)"
  print_row "extractor" "$(sum_stages "ours-$2.5")" "$(sum_stages kaldi.extractor)"
  print_row "i-vectors" "$(sum_stages "ours-$2.6")" "$(sum_stages kaldi.ivectors)"
  print_row "PLDA, scores" "$(sum_stages "ours-$2.[789]")" "$(sum_stages kaldi.plda)"
  print_row "features to scores" "$(sum_stages "ours-$2.[3-9]")" "$3"
  print_row "report, bundle" "$(sum_stages "ours-$2.1[01]")"
  print_row "total" "$(sum_stages "ours-$2")" "$3"
}

# shellcheck disable=SC2016  # the commands are expanded by the shell that runs them
benchmark_recipe() {
  local conf_name run_index kaldi_total
  rm -rf kaldi ours ./*.stages.*
  measure_command kaldi '"$baseline_script" "$corpus" kaldi' --stages='(\w+) [\d.]+$' --announced-after >stages
  # Take the baseline's own durations, which exclude its noise augmentation.
  awk 'NR == FNR { seconds["kaldi." $1] = $2; next } $1 in seconds { print $1, seconds[$1], $3 }' \
    kaldi/seconds stages >stages.tmp
  mv stages.tmp stages
  kaldi_total=$(sum_stages 'kaldi.(features|ubm|extractor|ivectors|plda)')

  for run_index in $(seq "$run_count"); do  # alternately, since the speed of a shared machine drifts
    measure_recipe kaldi "$run_index" kaldi
    # As in the baseline, every EM iteration takes all speech, and the features are of stored noisy audio.
    measure_recipe same "$run_index" kaldi '--set train_extractor.half-iterations=0 --set recipe.store-copies=audio'
  done
  append_median_run kaldi
  print_stages conf/kaldi.conf kaldi "$kaldi_total"
  append_median_run same
  print_stages "the same work as Kaldi" same "$kaldi_total"

  print_header "other confs"
  for conf_name in $other_confs; do
    measure_recipe "$conf_name" 1 "$conf_name"
    append_median_run "$conf_name"
    print_row "conf/$conf_name.conf" "$(sum_stages "ours-$conf_name")" "$kaldi_total"
    print_row "  without stage 9" "$(sum_stages "ours-$conf_name.([0-8]|1[01])")" "$kaldi_total"
  done
}

source "$root/local/benchmarks/step_benchmarks.sh"
for benchmark_name in "${benchmark_names[@]}"; do
  case $benchmark_name in
    recipe | steps | plda | verifier | large | scale) "benchmark_$benchmark_name" ;;
    *) exit_with_error "PART=$benchmark_name is not one of recipe, steps, plda, verifier, large and scale" ;;
  esac
done
