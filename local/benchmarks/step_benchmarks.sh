# shellcheck shell=bash disable=SC2016,SC2154  # commands are expanded by the shell that runs them
# Sourced by benchmark.sh: every benchmark but `recipe`. Kaldi gets one job per core, as in its own recipes.
# The files of Kaldi's programs start with "k.".

core_count=$(nproc)
export core_count

# run_jobs COMMAND runs it once per core in parallel, with JOB replaced by the job number.
run_jobs() {
  seq "$core_count" | xargs -P "$core_count" -I JOB bash -eo pipefail -c "$1"
}
export -f run_jobs

# shard_table FILE distributes its lines over FILE.1 to FILE.CORE_COUNT.
shard_table() {
  local job
  for job in $(seq "$core_count"); do
    split -n "r/$job/$core_count" "$1" >"$1.$job"
  done
}

# prepare_subset COUNT writes the first COUNT utterances of BENCH/train as the data directory `data`.
prepare_subset() {
  rm -rf data
  mkdir data
  head -n "$1" "$corpus/train/wav.scp" >data/wav.scp
  head -n "$1" "$corpus/train/utt2spk" >data/utt2spk
  shard_table data/wav.scp
  cp "$root/conf/sre10_mfcc.conf" mfcc.conf
}

our_features='compute_mfcc.py --config mfcc.conf data ark:mfcc.ark
  compute_vad.py --vad-energy-threshold=5.5 ark:mfcc.ark ark:vad.ark'
our_preparation='prepare_feats.py ark:mfcc.ark ark:vad.ark ark,scp:feats.ark,feats.scp'
our_extraction='extract_ivectors.py extractor scp:feats.scp ark:ivectors.ark'
kaldi_features='run_jobs "compute-mfcc-feats --config=mfcc.conf scp:data/wav.scp.JOB ark:k.mfcc.JOB
  compute-vad --vad-energy-threshold=5.5 ark:k.mfcc.JOB ark:k.vad.JOB"'
kaldi_preparation='run_jobs "add-deltas --delta-window=3 ark:k.mfcc.JOB ark:- |
  apply-cmvn-sliding --center=true --cmn-window=300 ark:- ark:- |
  select-voiced-frames ark:- ark:k.vad.JOB ark:k.feats.JOB"'
kaldi_posteriors='gmm-global-get-post --n=20 --min-post=0.025 k.ubm scp:feats.scp.JOB ark:-'
kaldi_statistics='run_jobs "ivector-extractor-acc-stats --num-threads=1 k.ie scp:feats.scp.JOB ark:post.JOB acc.JOB"'
kaldi_update='ivector-extractor-sum-accs $(seq -f acc.%g "$core_count") - |
  ivector-extractor-est --num-threads=$core_count k.ie - k.ie'
kaldi_extraction="run_jobs '$kaldi_posteriors | ivector-extract k.ie scp:feats.scp.JOB ark:- ark:k.ivectors.JOB'"
accumulator_files=$(seq -f acc.%g -s ' ' "$core_count")

# print_kaldi_diagonal_ubm COMPONENT_COUNT prints the commands that train k.ubm.
print_kaldi_diagonal_ubm() {
  echo "gmm-global-init-from-feats --num-threads=$core_count --num-frames=500000 --min-gaussian-weight=0.0001 \
      --num-gauss=$1 --num-gauss-init=$(($1 / 2)) --num-iters=20 scp:feats.scp k.ubm
    run_jobs 'subsample-feats --n=5 scp:feats.scp.JOB ark:k.subsampled.JOB
      gmm-gselect --n=30 k.ubm ark:k.subsampled.JOB ark:gselect.JOB'
    for _ in 1 2 3 4; do
      run_jobs 'gmm-global-acc-stats --gselect=ark:gselect.JOB k.ubm ark:k.subsampled.JOB acc.JOB'
      gmm-global-sum-accs - $accumulator_files | gmm-global-est --remove-low-count-gaussians=false k.ubm - k.ubm
    done"
}

# Prints the commands that train k.full; nothing if Kaldi was built without these programs, as conda-forge's is.
print_kaldi_full_ubm() {
  command -v fgmm-global-est >/dev/null || return 0
  echo "gmm-global-to-fgmm k.ubm k.full
    for _ in 1 2 3 4; do
      run_jobs 'fgmm-global-acc-stats --gselect=ark:gselect.JOB k.full ark:k.subsampled.JOB acc.JOB'
      fgmm-global-sum-accs - $accumulator_files | fgmm-global-est k.full - k.full
    done"
}

# print_kaldi_extractor_init IVECTOR_DIM prints the commands that initialize k.ie and compute the posteriors.
print_kaldi_extractor_init() {
  echo "gmm-global-to-fgmm k.ubm - | ivector-extractor-init --ivector-dim=$1 --use-weights=false - k.ie"
  echo "run_jobs '$kaldi_posteriors >post.JOB'"
}

# time_front_end UTTERANCE_COUNT COMPONENT_COUNT IVECTOR_DIM
time_front_end() {
  local component_count=$2 ivector_dim=$3
  prepare_subset "$1"
  print_header "$(wc -l <data/wav.scp) files, $component_count components"
  compare_commands "features and VAD" "$our_features" "$kaldi_features"
  compare_commands "feature preparation" "rm -f feats.ark; $our_preparation" "$kaldi_preparation"
  shard_table feats.scp
  compare_commands "diagonal UBM" "train_ubm.py --num-gauss $component_count scp:feats.scp ubm" \
    "$(print_kaldi_diagonal_ubm "$component_count")"
  compare_commands "full UBM" "train_ubm.py --num-gauss $component_count --covariance full scp:feats.scp full.ubm" \
    "$(print_kaldi_full_ubm)"
  compare_commands "extractor, 2 iterations" \
    "train_extractor.py --ivector-dim $ivector_dim --iterations 2 ubm scp:feats.scp extractor" \
    "$(print_kaldi_extractor_init "$ivector_dim"); for _ in 1 2; do $kaldi_statistics; $kaldi_update; done"
  compare_commands "extraction" "$our_extraction" "$kaldi_extraction"
  compare_commands "filterbanks" 'compute_fbank.py data ark:fbank.ark' \
    'run_jobs "compute-fbank-feats --sample-frequency=8000 scp:data/wav.scp.JOB ark:k.fbank.JOB"'
  compare_commands "adding noise" 'add_noise.py --snr 6 data "$corpus/noise" noisy'
  compare_commands "augmentation" 'augment.py --snr 0,20 --reverb 0.5 --equaliser 2 data "$corpus/noise" augmented'
  compare_commands "radio-like channels" 'transmit.py data radio'
  compare_commands "speech detection" 'keep_speech.py data speech'
  compare_commands "two-channel VAD" 'compute_vad.py data ark:spectral.ark'
  compare_commands "SNR measurement" 'measure_snr.py data utt2snr'
  compare_commands "preparation with warping" \
    'prepare_feats.py --cmn utterance --warp-window 301 ark:mfcc.ark ark:vad.ark ark:warped.ark'
}

score_plda_inputs='plda ark:random/enroll.ark random/enroll.utt2spk ark:random/test.ark'

# time_back_end TITLE [OPTION...], with the size options of make_random_trials.py.
time_back_end() {
  "$root/local/benchmarks/make_random_trials.py" "${@:2}" random
  print_header "$1"
  compare_commands "PLDA: our 41 iterations, its 10" \
    'train_plda.py --projections= --init random --iterations 5 --difficulty utt2snr --subsets 9 --last-iterations 1 \
      ark:random/train.ark random/utt2spk plda' \
    'ivector-compute-plda ark:random/spk2utt ark:random/train.ark k.plda'
  cut -d' ' -f1,2 random/trials >random/pairs
  compare_commands "scoring" "score_plda.py $score_plda_inputs random/pairs scores" \
    'ivector-plda-scoring k.plda ark:random/enroll.ark ark:random/test.ark random/pairs k.scores'
  time_fusion_and_metrics k.scores
}

# time_fusion_and_metrics SECOND_SCORES fuses that file with the file `scores`.
time_fusion_and_metrics() {
  compare_commands "training a fusion of two" "train_fusion.py random/trials scores $1 fusion"
  compare_commands "fusing" "fuse_scores.py fusion scores $1 fused"
  compare_commands "evaluation" 'evaluate.py random/trials fused'
}

benchmark_steps() {
  time_front_end 5 8 2
  time_back_end "200 vectors, 100 trials" --vectors 200 --speakers 20 --dim 20 --models 5 --tests 20 --models-per-test 5
  time_front_end "${UTTERANCES:-2000}" 256 100
}

benchmark_plda() {
  time_back_end "56,000 vectors, 3.2 million trials"
  "$root/local/benchmarks/make_random_trials.py" --models 100000 --tests 100000 --models-per-test 100 random
  print_header "10 million trials, 100,000 a side"
  compare_commands "scoring" "rm -f scores; score_plda.py $score_plda_inputs random/trials scores"
  bash -ec "score_plda.py --method cosine $score_plda_inputs random/trials cosines"
  time_fusion_and_metrics cosines
}

benchmark_verifier() {
  local model
  "$root/run.sh" --data "$corpus" --exp ours/default >>log 2>&1
  for model in pretrained ours/default/model; do
    printf '\n%s\n' "$model"
    "$root/local/benchmarks/benchmark_verifier.py" --runs "$run_count" "$model" "$corpus/train" 2>>log
  done
}

# Kaldi's update takes too long at this size, so only its E-step is timed, and the true ratio is higher.
benchmark_large() {
  local our_training='train_extractor.py --ivector-dim 600 --utterances-per-dim 0 --min-post 0.025'
  local one_iteration two_iterations second_iteration kaldi_result
  prepare_subset "${UTTERANCES:-500}"
  bash -ec "$our_features
    $our_preparation
    train_ubm.py --num-gauss 2048 --frames-per-parameter 0 scp:feats.scp ubm
    \"\$root/utils/export_kaldi.py\" gmm ubm k.ubm" 2>>log
  shard_table feats.scp
  bash -ec "$single_thread_setup; $(print_kaldi_extractor_init 600)" 2>>log
  print_header "2048 by 600, $(wc -l <feats.scp) files"
  one_iteration=$(measure_median "$our_training --iterations 1 ubm scp:feats.scp extractor")
  two_iterations=$(measure_median "$our_training --iterations 2 ubm scp:feats.scp extractor")
  second_iteration=$(awk '{ print $5 - $2, $6 }' <<<"$one_iteration $two_iterations")
  kaldi_result=$(measure_command kaldi "$single_thread_setup; $kaldi_statistics")
  rm acc.*
  print_row "statistics, start and 1 iteration" "${one_iteration#* }"
  print_row "1 more iteration; Kaldi's E-step" "$second_iteration" "${kaldi_result#* }"
  compare_commands "extraction" "$our_extraction" "$kaldi_extraction"
}

# Repeats each recording ten times, under new speaker and utterance ids.
benchmark_scale() {
  local set_name
  local our_recipe='"$root/run.sh" --conf "$root/conf/kaldi.conf"'
  rm -rf tenfold
  for set_name in train enroll test; do
    mkdir -p tenfold/$set_name
    awk '{ for (i = 0; i < 10; i++) print i "-" $0 }' "$corpus/$set_name/wav.scp" >tenfold/$set_name/wav.scp
    awk '{ for (i = 0; i < 10; i++) print i "-" $1, i "-" $2 }' "$corpus/$set_name/utt2spk" >tenfold/$set_name/utt2spk
  done
  awk '{ for (i = 0; i < 10; i++) print i "-" $1, i "-" $2, $3 }' "$corpus/trials" >tenfold/trials
  ln -s "$corpus/noise" tenfold/noise
  print_header "conf/kaldi.conf"
  compare_commands "the benchmark" "rm -rf ours/once; $our_recipe --data \"\$corpus\" --exp ours/once"
  compare_commands "ten times its audio" "rm -rf ours/tenfold; $our_recipe --data tenfold --exp ours/tenfold"
}
