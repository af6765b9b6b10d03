#!/usr/bin/env bash
# Speaker verification in noise, from audio to scores, a report and a model.
#
# usage: ./run.sh [options]
#   --data DIR       Kaldi data directories train, enroll and test, a file trials, and a directory noise
#   --corpus DIR     or a directory of SPEAKER/[SESSION/]FILE; with neither, a small synthetic corpus
#   --conf FILE      the experiment (conf/default.conf)
#   --set S.O=V      override one option of the conf for this run, such as train_plda.lda-dim=10; may be repeated
#   --exp DIR        receives everything (exp/CONF, or exp/synthetic-CONF); it keeps its data and conf
#   --stage N        redo stage N and what follows; without it, whatever is up to date is skipped
#   --stop-stage N   stop after stage N
#   --nj N           parallel jobs (every core)
#   --reuse EXP      start from the augmented data, features, extractors and vectors of another experiment
#   --dry-run        print the commands that would run, and change nothing
#   --claim          the first of those commands: prepare the directory for the others, and run none

# The conf and the data give a plan of jobs, one for each gender, stream and speech set.
#   stage N TITLE        is true once, and again after each pass over its body that took a job
#   job STEP FIELD...    takes that step's next job whose inputs are ready, and sets a variable for each field
#   step PROGRAM ARG...  runs that job with the conf, and logs it, unless it is up to date
# shellcheck disable=SC2154  # `job` sets the variables
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/utils/recipe.sh"
start_experiment "$@"

while stage 0 "Make or check the data"; do
  job make_synthetic_corpus out && step local/make_synthetic_corpus.py "$out"
  job prepare_folder corpus out && step local/prepare_folder.py "$corpus" "$out"
  job check_data data report && step local/check_data.py "$data" "$report"
  job split_by_gender data out && step local/split_by_gender.py "$data" "$out"
done

while stage 1 "Noisy and degraded copies"; do
  job keep_speech data out && step steps/keep_speech.py "$data" "$out"
  job split_recordings data out && step steps/split_recordings.py "$data" "$out"
  job add_noise data noise out && step steps/add_noise.py "$data" "$noise" "$out"
  job augment data noise out && step steps/augment.py "$data" "$noise" "$out"
  job transmit data out && step steps/transmit.py "$data" "$out"
  job cut_speech data out && step steps/cut_speech.py "$data" "$out"
  job restrict_trials trials enroll test out && step local/restrict_trials.py "$trials" "$enroll" "$test" "$out"
  job combine_data_dirs members out && step utils/combine_data_dirs.py "${members[@]}" "$out"
  job make_scenes train data noise out && step steps/make_scenes.py --train="$train" "$data" "$noise" "$out"
done

run_measure_snr() {
  job measure_snr utt2speech utt2bandwidth utt2bass utt2decay data utt2snr || return 0
  step steps/measure_snr.py --utt2speech="$utt2speech" --utt2bandwidth="$utt2bandwidth" --utt2bass="$utt2bass" \
    --utt2decay="$utt2decay" "$data" "$utt2snr"
}
while stage 2 "Measure SNR"; do
  run_measure_snr
done

while stage 3 "Features and VAD"; do
  job compute_mfcc rate_like data feats &&
    step steps/compute_mfcc.py --rate-like="$rate_like" "$data" "${feats[@]}"
  job compute_vad data_or_feats vad && step steps/compute_vad.py "$data_or_feats" "$vad"
done

# Given --vad, the next three stages add deltas, normalise and select frames on the fly, by [prepare_feats].
while stage 4 "UBM"; do
  job train_ubm data vad feats ubm && step steps/train_ubm.py --data="$data" --vad="$vad" "$feats" "$ubm"
done

while stage 5 "Extractor, or fine-tuning"; do
  job train_extractor data vad ubm feats extractor vectors &&
    step steps/train_extractor.py --data="$data" --vad="$vad" --vectors="$vectors" "$ubm" "$feats" "$extractor"
  job train_adapter speakers data noise adapter &&
    step steps/train_adapter.py --speakers="$speakers" "$data" "$noise" "$adapter"
done

while stage 6 "Vectors"; do
  job extract_ivectors known vad extractor feats vectors &&
    step steps/extract_ivectors.py --known="$known" --vad="$vad" "$extractor" "$feats" "$vectors"
  job extract_embeddings data vectors && step steps/extract_embeddings.py "$data" "$vectors"
  job embed data vectors && step steps/embed.py "$data" "$vectors"
  job paste_vectors members vectors && step steps/paste_vectors.py "${members[@]}" "$vectors"
done

# Fusion is trained on trials among the speakers of dev, or else among some held out from a second set of PLDAs.
while stage 7 "PLDA"; do
  job train_plda vectors utt2spk model && step steps/train_plda.py "$vectors" "$utt2spk" "$model"
  job adapt_plda plda vectors model && step steps/adapt_plda.py "$plda" "$vectors" "$model"
  job make_trials copies data out && step steps/make_trials.py --copies="$copies" "$data" "$out"
  run_measure_snr
done

while stage 8 "Scores"; do
  job score_plda cohort cohort_data data model enroll utt2spk test trials scores &&
    step steps/score_plda.py --cohort="$cohort" --cohort-data="$cohort_data" --data="$data" \
      "$model" "$enroll" "$utt2spk" "$test" "$trials" "$scores"
done

while stage 9 "SNR routing, fusion and calibration"; do
  job train_router data model && step steps/train_router.py "$data" "$model"
  job train_fusion data trials systems model &&
    step steps/train_fusion.py --data="$data" "$trials" "${systems[@]}" "$model"
  job fuse_scores data model systems scores &&
    step steps/fuse_scores.py --data="$data" "$model" "${systems[@]}" "$scores"
  job train_calibration enroll_vectors test_vectors trials enroll test raw model &&
    step steps/train_calibration.py --enroll-vectors="$enroll_vectors" --test-vectors="$test_vectors" \
      "$trials" "$enroll" "$test" "$raw" "$model"
  job calibrate_scores enroll_vectors test_vectors model enroll test raw scores &&
    step steps/calibrate_scores.py --enroll-vectors="$enroll_vectors" --test-vectors="$test_vectors" \
      "$model" "$enroll" "$test" "$raw" "$scores"
  job rescore_speakers test_vectors test_measures exp enroll test raw scores &&
    step steps/rescore_speakers.py --test-vectors="$test_vectors" --test-measures="$test_measures" \
      "$exp" "$enroll" "$test" "$raw" "$scores"
done

while stage 10 "Results and report"; do
  job publish_scores trials exp && step local/publish_scores.py "$trials" "$exp"
  job report data exp && step local/report.py "$data" "$exp"
done

while stage 11 "Model bundle"; do
  job make_bundle noise exp && step local/make_bundle.py "$noise" "$exp"
done

finish_experiment
