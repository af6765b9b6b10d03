#!/usr/bin/env bash
# Download two small sets of LibriSpeech from OpenSLR (about 700 MB), prepare them, and run the recipe on them.
#
# usage: local/run_librispeech.sh [options] [options of run.sh]
#   --dir DIR            receives the download, and the prepared data as DIR/data (data/librispeech)
#   --train-sets A,B     sets for training (dev-clean)
#   --eval-sets A,B      sets for evaluation (test-clean)
#   --url URL            a mirror of https://www.openslr.org/resources/12
#   --check-md5 false    accept archives that differ from the release
# The results go to exp/librispeech, unless --exp names another directory.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
download_directory=data/librispeech
train_sets=dev-clean
eval_sets=test-clean
download_options=()
run_options=()

while (($#)); do
  case $1 in
    -h | --help) sed -n '2,/^set /s/^# \{0,1\}//p' "$0" && exit ;;
    --dir=* | --train-sets=* | --eval-sets=* | --url=* | --check-md5=*)  # split into option and value
      set -- "${1%%=*}" "${1#*=}" "${@:2}"
      continue ;;
    --dir) download_directory=${2:?--dir needs a value} ;;
    --train-sets) train_sets=${2:?--train-sets needs a value} ;;
    --eval-sets) eval_sets=${2:?--eval-sets needs a value} ;;
    --url | --check-md5) download_options+=("$1=${2:?$1 needs a value}") ;;
    *)
      run_options+=("$1")
      shift
      continue ;;
  esac
  shift 2
done

# shellcheck source=/dev/null
source "$root/path.sh"
"$root/local/download_librispeech.py" ${download_options[@]+"${download_options[@]}"} \
  "$train_sets" "$eval_sets" "$download_directory"

# Preparing again would rewrite the noisy tests, and so make the recipe rerun every job that reads them.
data_directory=$download_directory/data
prepared_sets_file=$data_directory/.sets
requested_sets="$train_sets $eval_sets"
if [[ ! -f $data_directory/trials || ! -f $prepared_sets_file || $(<"$prepared_sets_file") != "$requested_sets" ]]; then
  rm -f "$prepared_sets_file"
  "$root/local/prepare_librispeech.py" --train-sets "$train_sets" --eval-sets "$eval_sets" \
    "$download_directory" "$data_directory"
  echo "$requested_sets" >"$prepared_sets_file"
fi

exec "$root/run.sh" --data "$data_directory" --exp exp/librispeech ${run_options[@]+"${run_options[@]}"}
