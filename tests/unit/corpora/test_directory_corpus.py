"""A directory of SPEAKER/[SESSION/]FILE audio, converted into training data, evaluation data and trials."""

import re
import shutil

from snrplda.corpora.speaker_directories import label_recordings, read_gender_column, read_gender_list
from snrplda.data.experiment_data import check_experiment_data
from snrplda.errors import InputError
from snrplda.io.datadir import DataDir

import numpy as np
import pytest
from data_helpers import (
    assert_kaldi_accepts,
    make_data_dir,
    make_tone,
    read_rows,
    read_trial_lines,
    take_snapshot,
    write_audio,
    write_speech,
)
from helpers import run_step
from hypothesis import given, settings
from hypothesis import strategies as st

GENDERS = {
    **dict.fromkeys(["Ann Lee", "Ann", "Ann-Marie", "O'Neil"], "F"),
    **dict.fromkeys(["Zoë", "語", "$(touch ran)", '<b>"x"'], "M"),
}
NAMES = st.text("a-_ '2é.", min_size=1, max_size=3)
PATH_COMPONENTS = st.lists(NAMES, min_size=2, max_size=4).map(lambda names: (*names[:-1], names[-1] + "x.wav"))


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """A corpus with special characters in its names, and with mixed formats, sample rates and channel counts."""
    directory = tmp_path_factory.mktemp("my corpus")
    for speaker in GENDERS:
        write_speech(directory / speaker / "day 1" / "take 1.wav")
        write_speech(directory / speaker / "day 1" / "take 1.flac", sample_rate=16000)
        write_speech(directory / speaker / "day 2" / "more" / "a.wav", channels=2)
        write_speech(directory / speaker / "day 2" / "b.WAV")
    (directory / "spk2gender").write_text("".join(f"{speaker} {gender}\r\n" for speaker, gender in GENDERS.items()))
    (directory / "Ann" / "._junk.wav").write_text("left by a Mac")
    return directory


@pytest.fixture(scope="module")
def prepared(corpus, tmp_path_factory):
    """The output directory for `corpus`."""
    output_directory = tmp_path_factory.mktemp("prepared")
    run_step("local/prepare_folder.py", corpus, output_directory)
    return output_directory


def test_irregular_names_give_valid_data_dirs_without_side_effects(corpus, tmp_path):
    snapshot = take_snapshot(corpus)
    output_directory = tmp_path / "out"
    process = run_step("local/prepare_folder.py", corpus, output_directory, cwd=tmp_path)
    assert "several channels" in process.stderr
    assert take_snapshot(corpus) == snapshot
    assert not (tmp_path / "ran").exists()
    assert check_experiment_data(output_directory) == ([], False)
    for name in ("train", "enroll", "test"):
        assert_kaldi_accepts(output_directory / name)


def test_trials_cross_sessions_and_stay_within_gender(corpus, prepared):
    def read_origins(set_name):
        """Return each utterance's (speaker, session) from its path, so that the ids are not trusted."""
        wav_scp = read_rows(prepared / set_name / "wav.scp")
        return {key: tuple(path.removeprefix(f"{corpus}/").split("/")[:2]) for key, path in wav_scp.items()}

    enrollment_origins = read_origins("enroll")
    clean_origins = read_origins("test")
    model_origins = {model: enrollment_origins[key] for key, model in read_rows(prepared / "enroll/utt2spk").items()}
    test_origins = {key: clean_origins[source] for key, source in read_rows(prepared / "test/utt2uniq").items()}
    train_speakers = {speaker for speaker, _ in read_origins("train").values()}
    test_speakers = {speaker for speaker, _ in test_origins.values()}
    assert sorted([*train_speakers, *test_speakers]) == sorted(GENDERS)

    trials = read_trial_lines(prepared / "trials")
    assert {label for _, _, label in trials} == {"target", "nontarget"}
    for model_id, test_id, label in trials:
        model_speaker, _ = model_origins[model_id]
        test_speaker, _ = test_origins[test_id]
        assert (label == "target") == (model_speaker == test_speaker)
        assert model_origins[model_id] != test_origins[test_id]
        assert GENDERS[model_speaker] == GENDERS[test_speaker]


def test_noisy_tests_have_the_snr_of_their_condition(prepared):
    samples = {utterance.id: utterance.read().samples for utterance in DataDir(prepared / "test").utterances()}
    conditions = read_rows(prepared / "test/utt2condition")
    assert set(conditions.values()) == {"clean", "15dB", "6dB", "0dB"}
    for key, source in read_rows(prepared / "test/utt2uniq").items():
        if conditions[key] != "clean":
            noise = samples[key] - samples[source]
            snr = 10 * np.log10(np.mean(samples[source] ** 2) / np.mean(noise**2))
            assert -4 < snr - float(conditions[key].removesuffix("dB")) < 2  # pauses count here, unlike in P.56


def test_corpus_noise_is_split_between_training_and_tests(corpus, tmp_path):
    noisy_corpus = shutil.copytree(corpus, tmp_path / "corpus")
    noise_paths = [
        write_audio(noisy_corpus / "noise" / f"street {index}.wav", make_tone(frequency_hz=400 + 100 * index))
        for index in range(6)
    ]
    run_step("local/prepare_folder.py", noisy_corpus, tmp_path / "out")
    train_noises = read_rows(tmp_path / "out/noise/wav.scp")
    test_noises = read_rows(tmp_path / "out/test_noise/wav.scp")
    assert sorted([*train_noises.values(), *test_noises.values()]) == sorted(map(str, noise_paths))
    added_noises = re.findall(r"noise=(\S+) offset", (tmp_path / "out/test/utt2noise").read_text())
    assert set(added_noises) == set(test_noises)
    assert "noise" not in read_rows(tmp_path / "out/train/spk2utt")


def test_too_few_speakers_and_unreadable_files_are_rejected(tmp_path):
    corpus_directory = tmp_path / "corpus"
    output_directory = tmp_path / "out"
    for speaker in "abc":
        for stem in "12":
            write_speech(corpus_directory / speaker / f"{stem}.wav")
    stderr = run_step("local/prepare_folder.py", corpus_directory, output_directory, ok=False).stderr
    assert "too few speakers: 3 of 3" in stderr

    for speaker in "ab":
        (corpus_directory / speaker / "bad.wav").write_text("not audio")
    stderr = run_step("local/prepare_folder.py", corpus_directory, output_directory, ok=False).stderr
    assert "a/bad.wav" in stderr
    assert "b/bad.wav" in stderr
    assert not output_directory.exists()


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.sets(PATH_COMPONENTS))
def test_arbitrary_names_give_distinct_ids_in_kaldi_order(all_components):
    paths = {components: "/".join(components) for components in all_components}
    recordings = sorted(label_recordings(paths, {}).values())
    speakers = [recording.speaker for recording in recordings]
    sessions = [recording.session or recording.speaker for recording in recordings]
    assert len({recording.id for recording in recordings}) == len(paths)
    assert len(set(speakers)) == len({components[0] for components in paths})
    assert speakers == sorted(speakers)
    assert sessions == sorted(sessions)
    assert all(recording.id.split() == [recording.id] for recording in recordings)


@pytest.mark.parametrize(
    ("line", "message"),
    [("Bob", "expected a speaker"), ("Bob x", "expected a speaker"), ("Ann Lee m", "Ann Lee is repeated")],
)
def test_invalid_gender_line_is_reported_with_its_number(tmp_path, line, message):
    make_data_dir(tmp_path, genders=f"Ann Lee f\n{line}\n")
    with pytest.raises(InputError, match=f"genders:2: {message}"):
        read_gender_list(tmp_path / "genders")


def test_speaker_table_fields_may_be_quoted(tmp_path):
    make_data_dir(tmp_path, quoted='"id","sex"\n"1","F"\n2,M\n', unclosed='id,sex\n"1,F\n2,M\n')
    assert read_gender_column(tmp_path / "quoted", ",", 1) == {"1": "f", "2": "m"}
    with pytest.raises(InputError, match="unclosed:2: a quoted field is not closed"):
        read_gender_column(tmp_path / "unclosed", ",", 1)
