"""Validating, repairing, subsetting and combining data directories."""

import json
import zlib

from snrplda.data.experiment_data import DataCheckResult, check_experiment_data
from snrplda.errors import InputError
from snrplda.io.datadir import DataDir

import pytest
from data_helpers import assert_kaldi_accepts, make_data_dir, make_tone, read_rows, take_snapshot, write_audio
from helpers import run_step


def make_labeled_dir(directory, utt2spk, **tables):
    """Write a data directory with a distinct audio file for each utterance of `utt2spk`, in the order given."""
    wav_scp_text = ""
    utt2spk_text = ""
    for index, (key, speaker) in enumerate(utt2spk.items()):
        frequency_hz = 100 + zlib.crc32(key.encode()) % 3000
        path = write_audio(directory / "wav" / f"tone {index}.wav", make_tone(0.2, frequency_hz=frequency_hz))
        wav_scp_text += f"{key} {path}\n"
        utt2spk_text += f"{key} {speaker}\n"
    return make_data_dir(directory, wav_scp=wav_scp_text, utt2spk=utt2spk_text, **tables)


def append_text(path, text):
    with open(path, "a") as file:
        file.write(text)


def assert_contains_all(text, fragments):
    assert [fragment for fragment in fragments if fragment not in text] == []


def read_samples_by_id(directory):
    return {utterance.id: utterance.read().samples.tolist() for utterance in DataDir(directory).utterances()}


@pytest.fixture
def data_root(tmp_path):
    """Valid input for run.sh, although it is unsorted and its ids do not start with their speakers."""
    directory = tmp_path / "data"
    make_labeled_dir(directory / "train", {"3": "ann", "1": "bob", "2": "ann"})
    make_labeled_dir(directory / "enroll", {"e1": "cy", "e2": "di"})
    make_labeled_dir(directory / "test", {"id1-v-1": "id1-v-1"})
    write_audio(directory / "noise/rain on tin.wav", make_tone())
    return make_data_dir(directory, trials="cy id1-v-1 target\ndi id1-v-1 nontarget\n")


@pytest.fixture
def call_dir(tmp_path):
    """A data directory with segments of both channels of one telephone call."""
    path = write_audio(tmp_path / "call.wav", make_tone(2)[:, None] * [1, -1])
    return make_data_dir(
        tmp_path / "calls",
        wav_scp=f"r2 {path}\nr1 {path}\n",
        reco2file_and_channel="r1 call 1\nr2 call b\n",
        segments="b-1 r2 0 1\na-2 r1 1 2\na-1 r1 0 1\n",
        utt2spk="b-1 b\na-2 a\na-1 a\n",
        spk2gender="a Female\nb M\n",
        text="a-1 hello there\na-2\nb-1 yes\n",
        spk_ivector_scp="a x.ark:2\nb x.ark:9\n",
    )


def test_check_of_valid_data_writes_report_and_modifies_nothing(data_root, tmp_path):
    snapshot = take_snapshot(data_root)
    run_step("local/check_data.py", data_root, tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text()) == {"notes": [], "synthetic": False}
    assert take_snapshot(data_root) == snapshot


def test_check_lists_all_errors_at_once(data_root, tmp_path):
    append_text(data_root / "train/utt2spk", "1 bob\nghost ann\n")
    append_text(data_root / "train/spk2gender", "ann x\n")
    append_text(data_root / "enroll/wav.scp", "e3 /absent/e3.wav\n")
    append_text(data_root / "test/utt2condition", "other clean\n")
    append_text(data_root / "trials", "cy id1/v/1.wav target\ned id1-v-1 nontarget\n")
    append_text(data_root / "trials.hard", "di nobody\n")
    make_data_dir(data_root / "dev")
    make_data_dir(data_root / "noise", wav_scp="hum /absent/hum.wav\n")
    snapshot = take_snapshot(data_root)
    result = run_step("local/check_data.py", data_root, tmp_path / "report.json", ok=False)
    expected_fragments = [
        "utt2spk:4: the id 1 is repeated",
        "ghost",
        "ann has x",
        "no file /absent/e3.wav",
        "utterance e3",
        "utt2condition",
        "It has id1-v-1 for id1/v/1.wav",
        "model ed",
        "di nobody",
        "dev has no wav.scp",
        "hum",
    ]
    assert_contains_all(result.stderr, expected_fragments)
    assert take_snapshot(data_root) == snapshot
    assert not (tmp_path / "report.json").exists()


def test_repeated_errors_are_truncated_so_that_others_remain_visible(data_root):
    append_text(data_root / "train/wav.scp", "".join(f"u{index} /absent/{index}.wav\n" for index in range(2000)))
    (data_root / "trials").unlink()
    with pytest.raises(InputError, match=r"(?s)1990 more like this.*trials: No such file") as error_info:
        check_experiment_data(data_root)
    assert len(str(error_info.value).splitlines()) < 20


@pytest.mark.parametrize(("label", "missing_label"), [("target", "nontarget"), ("nontarget", "target")])
def test_trials_with_single_label_are_rejected(data_root, label, missing_label):
    (data_root / "trials").write_text(f"cy id1-v-1 {label}\n")
    with pytest.raises(InputError, match=f"has no {missing_label} trials"):
        check_experiment_data(data_root)


def test_unlabeled_trials_unlabeled_speech_and_precomputed_vectors_are_valid(data_root):
    (data_root / "trials").write_text("cy id1-v-1\n")
    make_labeled_dir(data_root / "unlabelled", {"u": "u"})
    (data_root / "unlabelled/utt2spk").unlink()
    (data_root / "enroll/wav.scp").unlink()
    make_data_dir(
        data_root / "enroll", xvector_scp="e1 x.ark:3\ne2 x.ark:30\n", spk_xvector_scp="cy y.ark:3\ndi y.ark:30\n"
    )
    assert check_experiment_data(data_root) == DataCheckResult(warnings=[], is_synthetic=False)


def test_overlaps_between_training_and_evaluation_cause_warnings(data_root):
    test_source = read_rows(data_root / "test/wav.scp")["id1-v-1"]
    append_text(data_root / "train/wav.scp", f"4 {test_source}\n")
    append_text(data_root / "train/utt2spk", "4 cy\n")
    append_text(data_root / "test/utt2noise", "id1-v-1 noise=rain on tin.wav offset=0.1 snr=6 gain=1 scale=1\n")
    warnings = check_experiment_data(data_root).warnings
    assert [warning.split()[0] for warning in warnings] == ["Speakers", "Recordings", "Noises"]
    assert [warning.split(": ")[1].split(". ")[0] for warning in warnings] == ["cy", "4", "rain on tin.wav"]


def test_different_channels_of_one_file_do_not_overlap(data_root):
    test_source = read_rows(data_root / "test/wav.scp")["id1-v-1"]
    append_text(data_root / "train/wav.scp", f"4 {test_source}\n")
    append_text(data_root / "train/utt2spk", "4 ann\n")
    append_text(data_root / "train/reco2file_and_channel", "4 call B\n")
    assert check_experiment_data(data_root).warnings == []


def test_validation_reads_audio_and_applies_kaldi_rules_only_on_request(data_root):
    train_dir = data_root / "train"
    truncated_path = train_dir / "wav/tone 0.wav"
    truncated_path.write_bytes(truncated_path.read_bytes()[:500])
    run_step("utils/validate_data_dir.py", train_dir)
    append_text(train_dir / "wav.scp", "4 /absent.wav\n5 false |\n")
    result = run_step("utils/validate_data_dir.py", "--read-audio", "--kaldi", train_dir, ok=False)
    expected_fragments = ["/absent.wav", "truncated", "5 (false |)", "no spk2utt", "not sorted", "--prefix-speaker"]
    assert_contains_all(result.stderr, expected_fragments)


def test_repair_keeps_valid_rows_and_backs_up_all_tables_once(tmp_path):
    utt2spk = {"b-1": "b", "a-1": "a", "a-2": "a", "c-1": "c"}
    directory = make_labeled_dir(tmp_path / "data", utt2spk, spk2gender="\ufeffa F\r\nb\tm\r\nc m")
    append_text(directory / "wav.scp", "d-1 /absent.wav\nnobody /dev/null\n")
    append_text(directory / "utt2spk", "a-1 a\nc-1 b\nd-1 d\nbroken\n")
    original_contents = {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}
    run_step("utils/fix_data_dir.py", directory)
    assert read_rows(directory / "utt2spk") == {"a-1": "a", "a-2": "a", "b-1": "b"}
    assert read_rows(directory / "spk2gender") == {"a": "f", "b": "m"}
    assert_kaldi_accepts(directory)
    run_step("utils/validate_data_dir.py", "--kaldi", directory)
    run_step("utils/fix_data_dir.py", directory)
    assert {path.name: path.read_bytes() for path in (directory / ".backup").glob("*/*")} == original_contents


def test_repair_adds_speaker_prefixes_and_records_old_ids(data_root):
    train_dir = data_root / "train"
    old_sources = read_rows(train_dir / "wav.scp")
    assert "Kaldi would not" in run_step("utils/fix_data_dir.py", train_dir).stderr
    run_step("utils/fix_data_dir.py", "--prefix-speaker", train_dir)
    utt2old = read_rows(train_dir / "utt2old")
    assert utt2old == {"ann-2": "2", "ann-3": "3", "bob-1": "1"}
    assert read_rows(train_dir / "wav.scp") == {new_id: old_sources[old_id] for new_id, old_id in utt2old.items()}
    assert sorted(path.name for path in (train_dir / ".backup").iterdir()) == ["1", "2"]
    assert_kaldi_accepts(train_dir)


def test_repair_changes_nothing_if_all_audio_is_missing(tmp_path):
    directory = make_data_dir(tmp_path / "data", wav_scp="a /absent/a.wav\n", utt2spk="a a\n")
    snapshot = take_snapshot(directory)
    assert "nothing was changed" in run_step("utils/fix_data_dir.py", directory, ok=False).stderr
    assert take_snapshot(directory) == snapshot


def test_subset_filters_each_table_by_its_key_type(call_dir, tmp_path):
    output_directory = tmp_path / "subset"
    run_step("utils/subset_data_dir.py", "--subset=spk2gender=Female", call_dir, output_directory)
    assert read_rows(output_directory / "text") == {"a-1": "hello there", "a-2": ""}
    assert read_rows(output_directory / "reco2file_and_channel") == {"r1": "call A"}
    assert read_rows(output_directory / "spk_ivector.scp") == {"a": "x.ark:2"}
    assert_kaldi_accepts(output_directory)


def test_subset_selects_by_id_lists_and_by_count(call_dir, tmp_path):
    def select_ids(*options):
        run_step("utils/subset_data_dir.py", *options, call_dir, tmp_path / "subset")
        return set(read_rows(tmp_path / "subset/utt2spk"))

    make_data_dir(tmp_path, utterances="a-2 anything\r\nb-1\r\nunknown\r\n", speakers="a\n")
    assert select_ids("--utt-list", tmp_path / "utterances", "--spk-list", tmp_path / "speakers") == {"a-2"}
    sampled_ids = select_ids("--count=2")
    assert len(sampled_ids) == 2
    assert select_ids("--count=2", "--invert") == {"a-1", "a-2", "b-1"} - sampled_ids


def test_subset_list_with_misspelled_ids_gets_suggestion(call_dir, tmp_path):
    list_path = tmp_path / "misspelled"
    list_path.write_text("a/1.wav\n")
    result = run_step("utils/subset_data_dir.py", "--utt-list", list_path, call_dir, tmp_path / "subset", ok=False)
    assert "a-1 for a/1.wav" in result.stderr


def test_combination_preserves_audio_and_adds_default_labels(call_dir, tmp_path):
    mono_dir = make_labeled_dir(tmp_path / "mono", {"c-1": "c"}, utt2uniq="c-1 c-0\n", utt2copy="c-1 6dB\n")
    output_directory = tmp_path / "combined"
    run_step("utils/combine_data_dirs.py", call_dir, mono_dir, output_directory)
    assert read_samples_by_id(output_directory) == read_samples_by_id(call_dir) | read_samples_by_id(mono_dir)
    assert read_rows(output_directory / "utt2uniq") == {"a-1": "a-1", "a-2": "a-2", "b-1": "b-1", "c-1": "c-0"}
    assert read_rows(output_directory / "utt2copy")["a-1"] == "clean"
    assert_kaldi_accepts(output_directory)


def test_combination_rejects_duplicate_utterance_id(call_dir, tmp_path):
    other_dir = make_labeled_dir(tmp_path / "other", {"a-1": "a"})
    result = run_step("utils/combine_data_dirs.py", call_dir, other_dir, tmp_path / "combined", ok=False)
    assert "a-1 is in an earlier" in result.stderr
