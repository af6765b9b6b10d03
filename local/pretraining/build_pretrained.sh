#!/usr/bin/env bash
# Rebuilds the models of `pretrained` that depend on its network: the adapter, the back end, and diarization's
# merge model. The adapter continues from the shipped one, and needs PyTorch.
#
# usage: local/pretraining/build_pretrained.sh WIDE NARROW VOICES WORK [PART...]
# WIDE and NARROW are the two benchmarks, of which only the training speech and the training noise are used. VOICES has
# speech/SPEAKER/*.opus, noise/*.opus and spk2gender. The parts are: data adapter scenes vectors calibration merge.

set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
if (($# < 4)); then
  sed -n '2,/^$/s/^# \{0,1\}//p' "$0" # print the header comment
  exit 1
fi
wideband_data=$(realpath "$1")
narrowband_data=$(realpath "$2")
voices=$(realpath "$3")
mkdir -p "$4"
cd "$4"
parts=("${@:5}")
((${#parts[@]})) || parts=(data adapter scenes vectors calibration merge)
model_directory=$root/steps/snrplda/pretrained
# CORPUS-COUNT: the prefix of a corpus's ids, and the maximum number of conditions, which is also their seed.
scene_sets=(cv-140 ls-24 ls-25 ls-26 so-56)
source "$root/path.sh"
export LC_ALL=C

# Writes `speech` with every recording, `corpora/PREFIX` with one corpus's wideband speakers of known gender, and the
# list noise.scp. The id of a narrowband recording ends in -8k.
build_data() {
  mkdir -p speech wideband
  {
    cat "$wideband_data/train/wav.scp"
    find "$voices/speech" -name '*.opus' | sed -E 's|.*/([^/]+)/([^/]+)\.opus|\1-\2 &|'
  } | sort >wideband/wav.scp
  sed 's/ /-8k /' "$narrowband_data/train/wav.scp" | sort - wideband/wav.scp >speech/wav.scp
  cut -d' ' -f1 speech/wav.scp | sed -E 's/.*/& &/; s/-8k$//' >speech/utt2uniq
  for directory in speech wideband; do
    cut -d' ' -f1 $directory/wav.scp | sed -E 's/^([^-]+).*/& \1/' >$directory/utt2spk
    "$root/utils/fix_data_dir.py" $directory
  done
  for corpus in cv ls so; do
    grep -h "^$corpus" "$voices/spk2gender" "$wideband_data/train/spk2gender" >spk2gender
    "$root/utils/subset_data_dir.py" --spk-list=spk2gender wideband "corpora/$corpus"
    mv spk2gender "corpora/$corpus"
  done
  sed -E 's/^([^-]+-[^-]+)([^ ]*) .*/\1\2 \1/' corpora/ls/utt2spk >corpora/ls/utt2session
  find "$wideband_data/noise" "$voices/noise" -type f | sed -E 's|.*/(.+)|\1 &|' | sort >noise.scp
}

build_adapter() {
  "$root/steps/train_adapter.py" speech noise.scp adapter.mdl
  cp adapter.mdl "$model_directory"
}

# Writes the speech of each corpus's simulated conditions, with its quality measures, and that of the population.
build_scenes() {
  for name in "${scene_sets[@]}"; do
    count=${name#*-}
    "$root/steps/make_scenes.py" --hold-out=0 --scenes="$count" --seed="$count" --speakers=16 --distorted-fraction=0.35 \
      "corpora/${name%-*}" noise.scp "rendered/$name"
    for side in enroll test; do
      directory=scenes/$name/$side
      "$root/steps/keep_speech.py" "rendered/$name/$side" "$directory"
      "$root/steps/measure_snr.py" --utt2speech="$directory/utt2speech" --utt2bandwidth="$directory/utt2bandwidth" \
        --utt2bass="$directory/utt2bass" --utt2decay="$directory/utt2decay" "$directory" "$directory/utt2snr"
    done
    cp "rendered/$name/trials" "scenes/$name"
  done
  cut -d' ' -f2 wideband/spk2utt >first_utterances
  "$root/utils/subset_data_dir.py" --utt-list=first_utterances wideband rendered/population
  "$root/steps/keep_speech.py" rendered/population population
}

build_vectors() {
  for directory in population scenes/*/{enroll,test}; do
    "$root/steps/extract_embeddings.py" --adapter=pretrained "$directory" "ark:$directory/vectors.ark"
  done
}

build_calibration() {
  "$root/local/pretraining/train_back_end.py" --spread=0.05 . "$model_directory"
}

build_merge() {
  awk 'NF > 2' corpora/cv/spk2utt >speakers_with_two_clips
  "$root/utils/subset_data_dir.py" --spk-list=speakers_with_two_clips corpora/cv conversation_voices
  "$root/local/pretraining/train_merge_model.py" conversation_voices "$wideband_data"/{train,train,noise} \
    "$model_directory/merge.mdl"
}

for part in "${parts[@]}"; do
  "build_$part"
done
