"""Trial lists and score files."""

import csv
import io
import json

from snrplda.errors import InputError
from snrplda.io import list_reader
from snrplda.io.trial_lists import (
    read_aligned_scores,
    read_labeled_trials,
    read_scores,
    read_trials,
    write_scores,
    write_trials,
)
from snrplda.trials import KNOWN_NONTARGET, NONTARGET, TARGET, UNKNOWN_NONTARGET, Scores

import numpy as np
import pytest
from helpers import ROOT, make_scores, run_step
from hypothesis import assume, given, settings
from hypothesis import strategies as st

SHARED_LISTS = ROOT.parent / "shared/lists"
KALDI_LIST = "a x target\na y nontarget\nb x nontarget\n"
EXPECTED_TRIALS = [("a x", TARGET), ("a y", NONTARGET), ("b x", NONTARGET)]
# A comma at either end of an id would make the list a CSV file.
IDS = st.text("aé語'\"$()./<>%,", min_size=1, max_size=4).filter(lambda text: text == text.strip(","))
PATHS = st.text("a1é \t\u3000'\",;#", min_size=1, max_size=5).filter(lambda path: path == path.strip())


def list_trials(trials):
    """Return ("MODEL TEST", label) for each trial. The label is None in an unlabeled list."""
    labels = [None] * len(trials) if trials.labels is None else trials.labels
    return [(trials.format_trial(row), label) for row, label in enumerate(labels)]


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text without translating its line endings, and returns the path."""

    def write_content(text, name="list"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write_content


@pytest.fixture
def kaldi_trials(write_file):
    return read_trials(write_file(KALDI_LIST))


@pytest.mark.parametrize(
    "text",
    [
        KALDI_LIST,
        "1 a x\n0 a y\n0 b x",
        "a x TARGET\na y NonTarget\nb x imp\n",
        "\ufeffa\tx\ttarget \r\n\r\n  a  y nontarget\r\nb x nontarget\r\n\r\n",
        "modelid\tsegmentid\ttargettype\n" + KALDI_LIST,
        "\ufeff# The trials of May\n\nenroll_id test_id label\n" + KALDI_LIST,
        "model,test,label\r\n" + KALDI_LIST.replace(" ", ",") + ",,\r\n",
        'sep=;\n"a";"x";TRUE\n"a";"y";FALSE\n"b";"x";FALSE\n',
        KALDI_LIST.replace(" ", ", ").replace("\n", "\r"),
        "enroll test target\na x 1\na y 0\nb x 0\n",
        "test model label\nx a 1\ny a 0\nx b 0\n",
        "modelid\tsegmentid\tside\ttargettype\tgender\na x a target f\na y b nontarget f\nb x a nontarget m\n",
        "model,test,target\n" + KALDI_LIST.replace(" ", ","),
        ",Model ID,Test ID,Label\n0,a,x,1\n1,a,y,0\n2,b,x,0\n",
        "model\ttest\tlabel\taccent\na\tx\t1\tUS English\na\ty\t0\t\nb\tx\t0\tScots\n",
        KALDI_LIST.replace(" ", ";").replace("\n", ";;\n"),
        "label utt1 utt2\n1 a x\n0 a y\n0 b x\n",
        '"enroll" "test" "label"\n"a" "x" 1\n"a" "y" 0\n"b" "x" 0\n',
        "enroll\ttest label\na\tx 1\na\ty 0\nb\tx 0\n",
    ],
)
def test_each_list_format_gives_the_same_trials(write_file, text):
    assert list_trials(read_trials(write_file(text))) == EXPECTED_TRIALS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("spk1 utt1\nspk2 utt1\n", [("spk1 utt1", None), ("spk2 utt1", None)]),
        ("1 2\n2 1\n", [("1 2", None), ("2 1", None)]),
        ("1 utt1 utt2\n", [("utt1 utt2", TARGET)]),
        ("1 0 nontarget\n", [("1 0", NONTARGET)]),
    ],
)
def test_ids_that_resemble_a_header_or_a_label_are_data(write_file, text, expected):
    assert list_trials(read_trials(write_file(text))) == expected


def test_scored_ids_that_resemble_a_header_are_data(write_file):
    _, scores = read_scores(write_file("model test -1\nspk1 utt1 2\n"))
    assert scores.values.tolist() == [-1, 2]


def test_id_that_starts_with_a_hash_is_not_a_comment(write_file):
    trials = read_trials(write_file("# made by hand\n#7 a target\n#7 b nontarget\nm a nontarget\n"))
    assert trials.model_ids == ["#7", "m"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Trials of the May evaluation\n" + KALDI_LIST, "list:1: .*Trials of the May"),
        ("May trials\n" + KALDI_LIST, "list:2: .*line 1 has: May trials"),
        ("Trials of May\n" + KALDI_LIST, r"trial 1 \(Trials of\) has the label May"),
        (KALDI_LIST + "b y\n", "list:4: "),
        (KALDI_LIST + "b y tagret\n", r"trial 4 \(b y\) has the label tagret"),
        ("1 a x\n0 a y\n2 b z\n1 b w\n", r"trial 3 \(b z\) has the label 2"),
        (KALDI_LIST + "a x nontarget\n", "a x is repeated with another label"),
        ("a|x|target\n", "list:1: "),
        ("model test side label\na x c target\n", "has the side c"),
        ("\n", "empty"),
        ("model,test,nontarget\na,x,1\n", "could mean either"),
        ("a,x,target\nb\nc,x,target\n", "list:2: "),
        ("a,x,target\na,,target\n", "list:2: .*a,,target"),
        ('"my a" "my b"\n"my a "my c"\n', "list:2: "),
    ],
)
def test_invalid_trial_list_error_gives_location_and_cause(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_trials(write_file(text))


def test_repeated_trial_counts_once_with_a_warning(write_file, caplog):
    assert list_trials(read_trials(write_file(KALDI_LIST + "a y nontarget\n"))) == EXPECTED_TRIALS
    assert "a y" in caplog.text


def test_unlabeled_list_is_rejected_where_labels_are_required(write_file):
    with pytest.raises(InputError, match="no labels"):
        read_labeled_trials(write_file("a x\n"))


def test_known_and_unknown_nontarget_labels_round_trip(write_file, tmp_path):
    trials = read_trials(write_file("a x known_target\na y known_nontarget\na z unknown_nontarget\n"))
    assert trials.labels.tolist() == [TARGET, KNOWN_NONTARGET, UNKNOWN_NONTARGET]
    write_trials(tmp_path / "out", trials)
    assert (tmp_path / "out").read_text() == "a x target\na y known_nontarget\na z unknown_nontarget\n"


@pytest.mark.parametrize(
    "text",
    [
        "model test score\r\nb x -3e0\r\nb y 9\r\na y +2\r\na x .5\r\n",
        "-3 b x\n2 a y\n0.5 a x\n",
        "a x 0.5 target\na y 2 nontarget\nb x -3 nontarget\n",
        "a;x;0,5\na;y;2\nb;x;-3\n",
        "modelid\tsegmentid\tside\tLLR\na\tx\ta\t0.5\na\ty\ta\t2\nb\tx\ta\t-3\n",
    ],
)
def test_scores_are_joined_by_ids(write_file, kaldi_trials, text):
    assert read_aligned_scores(kaldi_trials, write_file(text, "scores")).values.tolist() == [0.5, 2, -3]


def test_channel_is_part_of_the_test_id_if_a_segment_has_two(write_file):
    scores_path = write_file("m x a 1\nm x b 2\nm y B 3\n", "scores")
    scored_trials, _ = read_scores(scores_path)
    assert scored_trials.test_ids == ["x-a", "x-b", "y"]
    for text in ("m x b target\nm y b nontarget\n", "m x-b target\nm y-b nontarget\n"):
        assert read_aligned_scores(read_trials(write_file(text)), scores_path).values.tolist() == [2, 3]
    with pytest.raises(InputError, match="no score, such as m y"):
        read_aligned_scores(read_trials(write_file("m x a target\nm y a target\n")), scores_path)


@pytest.mark.skipif(not SHARED_LISTS.is_dir(), reason="the shared lists are absent")
def test_lists_from_other_tools_give_the_same_trials_and_scores():
    trials_paths = sorted(SHARED_LISTS.glob("trials*"))
    scores_paths = sorted(SHARED_LISTS.glob("scores*"))
    assert len(trials_paths) >= 5
    assert len(scores_paths) >= 4
    expected_trials = read_trials(SHARED_LISTS / "trials")
    expected_scores = read_aligned_scores(expected_trials, SHARED_LISTS / "scores").values.tolist()
    assert sorted(expected_trials.labels) == [NONTARGET] * 3 + [TARGET] * 3
    for trials_path in trials_paths:
        trials = read_trials(trials_path)
        assert list_trials(trials) == list_trials(expected_trials), trials_path
        for scores_path in scores_paths:
            assert read_aligned_scores(trials, scores_path).values.tolist() == expected_scores, scores_path


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a x 1\nb x 3\n", "1 of 3 trials have no score, such as a y"),
        ("a x 1\na y 2\nb x 3\na y 2\n", "a y is repeated"),
        ("a x 1\na y nan\nb x 3\n", "a y is nan"),
        ("a x 1\na y -inf\nb x 3\n", "a y is -inf"),
        ("a x 1\na y 2,5\nb x 3\n", "scores:2: .*a y 2,5"),
        ("a x 1\na y 2\nb x", "scores:3: "),
        ("a x.wav 1\na y.wav 2\n", r"It has x\.wav for x"),
        ("", "empty"),
    ],
)
def test_invalid_score_file_error_gives_location_and_cause(write_file, kaldi_trials, text, message):
    with pytest.raises(InputError, match=message):
        read_aligned_scores(kaldi_trials, write_file(text, "scores"))


def test_nonfinite_score_is_not_written(kaldi_trials, tmp_path):
    with pytest.raises(InputError, match="a y is not finite"):
        write_scores(tmp_path / "scores", kaldi_trials, make_scores([0, np.nan, 1]))
    assert not (tmp_path / "scores").exists()


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.tuples(IDS, IDS), st.integers(-999, 999), min_size=1), st.integers(5, 80), st.randoms())
def test_scores_are_aligned_for_any_ids_order_and_block_size(tmp_path_factory, scores, block_bytes, rng):
    looks_quoted = all(model[0] in "'\"" and test[-1] in "'\"" for model, test in scores)
    assume(not looks_quoted)
    directory = tmp_path_factory.getbasetemp()
    lines = [f"{model} {test} {score}\n" for (model, test), score in scores.items()]
    (directory / "pairs").write_text("model test\n" + "".join(f"{model} {test}\n" for model, test in scores))
    (directory / "shuffled").write_text("".join(rng.sample(lines, len(lines))))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(list_reader, "_BYTES_PER_BLOCK", block_bytes)
        trials = read_trials(directory / "pairs")
        write_scores(directory / "ordered", trials, read_aligned_scores(trials, directory / "shuffled"))
    assert (directory / "ordered").read_text() == "".join(lines)


def test_zero_score_is_distinguished_from_no_speech(write_file, kaldi_trials, tmp_path):
    path = tmp_path / "scores"
    write_scores(path, kaldi_trials, Scores(np.array([0.0, 0, -0.0]), np.array([True, False, True])))
    assert [float(line.split()[2]) for line in path.read_text().splitlines()] == [0, 0, 0]
    assert read_aligned_scores(kaldi_trials, path).has_speech.tolist() == [True, False, True]
    _, other_scores = read_scores(write_file("a 0e0 0\na b 0.0\na c 1.0e05\na d -0.000\n"))
    assert other_scores.has_speech.tolist() == [True] * 4


@pytest.mark.parametrize("row_index", [0, 1, 250, 299])
@pytest.mark.parametrize("column_index", range(4))
@pytest.mark.parametrize("separator", ",;\t")
def test_unclosed_quote_error_names_its_line(write_file, separator, column_index, row_index):
    rows = [[f"m{index}", "x", "target", "comment"] for index in range(300)]
    rows[row_index][column_index] = '"' + rows[row_index][column_index]
    text = "".join(separator.join(row) + "\n" for row in [["model", "test", "label", "note"], *rows])
    with pytest.raises(InputError, match=f"list:{row_index + 2}: a quoted field is not closed"):
        read_trials(write_file(text))


@pytest.mark.parametrize(
    ("text", "line_number"),
    [('a,x\na,"y\nb,x\nb,y"\nc,x\n', 2), ('"a, x\nb, y\n', 1), ('a,x\ra,"y\rb,x', 2), ('a,x\nb,"y', 2)],
)
def test_unclosed_quote_in_pairs_is_rejected(write_file, text, line_number):
    with pytest.raises(InputError, match=f"list:{line_number}: "):
        read_trials(write_file(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,x,2,5\n", "line 1: `2,5` could be one score"),
        ("a,x,0,53\na,y,1,25\n", "line 1: `0,53` could be one score"),
        ("a,x,2,1\na,y,-3,0\n", "line 1: `2,1` could be one score"),
        ("2,1,a,x\n", "line 1: `2,1` could be one score"),
        ("a,x,0.5,1\na,y,2,5\n", "list:2: .*a,y,2,5"),
        ("model,test,score\na,x,2,5\n", "list:2: .*a,x,2,5"),
        ("a x 2 5\n", "list:1: .*a x 2 5"),
    ],
)
def test_score_split_across_two_columns_is_rejected(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_scores(write_file(text))


@pytest.mark.parametrize("text", ["model,test,score,label\na,x,2,1\n", "a,x,2,target\n", "a,x,2.0,1\n"])
def test_unambiguous_score_with_label_is_read(write_file, text):
    _, scores = read_scores(write_file(text))
    assert scores.values.tolist() == [2]


@pytest.mark.parametrize(
    "text",
    [
        '"my a.wav","my  b.wav"\n"c.wav","my a.wav"\n',
        "my a.wav,my  b.wav\r\nc.wav,my a.wav\r\n",
        "my a.wav\tmy  b.wav\nc.wav\tmy a.wav\n",
        'file1;file2\n"my a.wav";"my  b.wav"\nc.wav;"my a.wav"\n',
        '"my a.wav" "my  b.wav"\n"c.wav" "my a.wav"\n',
        '1 "my a.wav"\t"my  b.wav" \n\n0  c.wav "my a.wav"\n',
        "'my a.wav' 'my  b.wav'\nc.wav 'my a.wav'\n",
    ],
)
def test_paths_may_contain_spaces(write_file, text):
    trials = read_trials(write_file(text))
    assert trials.model_ids == ["my a.wav", "c.wav"]
    assert trials.test_ids == ["my  b.wav", "my a.wav"]


@pytest.mark.parametrize("line", ['a "my b"', "a\tmy b", 'a,"my b"'])
@pytest.mark.parametrize("preceding_count", [1, 300])
def test_path_with_space_may_follow_plain_rows(write_file, line, preceding_count):
    separator = line[1]
    text = "".join(f"a{separator}{index}.wav\n" for index in range(preceding_count)) + line
    assert read_trials(write_file(text)).test_ids[preceding_count:] == ["my b"]


def test_evaluate_reads_written_scores_of_paths_with_spaces(write_file, tmp_path):
    pairs_path = write_file('1,"my a.wav","b, 2.wav"\n0,"my a.wav",c.wav\n')
    write_scores(tmp_path / "scores", read_trials(pairs_path), make_scores([2, -1]))
    assert (tmp_path / "scores").read_text() == '"my a.wav" "b, 2.wav" 2\n"my a.wav" "c.wav" -1\n'
    output = run_step("steps/evaluate.py", "--json", pairs_path, tmp_path / "scores").stdout
    assert json.loads(output)["eer"] == 0


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(PATHS, PATHS), min_size=1, max_size=4, unique=True))
def test_any_paths_round_trip_through_csv_and_scores(tmp_path_factory, pairs):
    assume(all(set(model + test) & set("a1é") for model, test in pairs))  # punctuation alone is an empty row
    directory = tmp_path_factory.getbasetemp()
    csv_text = io.StringIO()
    csv.writer(csv_text, quoting=csv.QUOTE_ALL).writerows([("model", "test"), *pairs])
    (directory / "pairs.csv").write_text(csv_text.getvalue())
    expected_scores = [index + 0.5 for index in range(len(pairs))]
    write_scores(directory / "scores", read_trials(directory / "pairs.csv"), make_scores(expected_scores))
    trials, scores = read_scores(directory / "scores")
    models = [trials.model_ids[index] for index in trials.model_indices]
    tests = [trials.test_ids[index] for index in trials.test_indices]
    assert list(zip(models, tests)) == pairs
    assert scores.values.tolist() == expected_scores


@pytest.mark.parametrize("separator", " ,;\t")
def test_line_length_is_unlimited(write_file, separator):
    long_id = "1" * 200_000 + "x"
    text = f"a {long_id} target\nb x nontarget\nc x target\n".replace(" ", separator)
    assert read_trials(write_file(text)).test_ids == [long_id, "x"]
    with pytest.raises(InputError, match=r"list:4: .*\(200001 characters\)") as raised:
        read_trials(write_file(text + long_id))
    assert len(str(raised.value)) < 1000
