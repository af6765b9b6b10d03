"""Text tables, as editors and other systems save them."""

from snrplda.errors import InputError
from snrplda.io.files import parse_table, read_float_table, read_table, write_table

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

TOKENS = st.text("aZ9é語#'\"$()./<>-", min_size=1, max_size=5)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    table=st.dictionaries(TOKENS, st.lists(TOKENS, min_size=1, max_size=3).map(" ".join)),
    prefix=st.sampled_from(["", "\ufeff", "\n", "\ufeff\r\n"]),
    separator=st.sampled_from([" ", "\t", " \t  "]),
    line_ending=st.sampled_from(["\n", "\r\n", "\r", "  \n", "\t\r\n\r\n", "\n \n  "]),
    has_final_line_ending=st.booleans(),
)
def test_extra_whitespace_and_byte_order_mark_are_ignored(
    tmp_path_factory, table, prefix, separator, line_ending, has_final_line_ending
):
    text = prefix + line_ending.join(key + separator + value for key, value in table.items())
    if has_final_line_ending:
        text += line_ending
    path = tmp_path_factory.getbasetemp() / "text_table"
    path.write_bytes(text.encode())
    assert read_table(path) == table


def test_each_invalid_line_is_reported_with_its_line_number(tmp_path):
    path = tmp_path / "utt2spk"
    path.write_text("a s\n\nb\nc s t\na s\nd s\n")
    table, error_messages = parse_table(path, is_single_token=True)
    assert table == {"a": "s", "d": "s"}
    assert [message.split(":")[1] for message in error_messages] == ["3", "4", "5"]
    assert "a is repeated" in error_messages[2]
    with pytest.raises(InputError, match="utt2spk:3"):
        read_table(path)


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_encoding_other_than_utf_8_is_rejected(tmp_path, encoding):
    (tmp_path / "table").write_text("é s\n", encoding)
    with pytest.raises(InputError, match="save the file as UTF-8"):
        read_table(tmp_path / "table")


@pytest.mark.parametrize("text", ["nan", "-inf", "1,5", "loud"])
def test_value_that_is_not_a_finite_number_is_rejected(tmp_path, text):
    (tmp_path / "utt2snr").write_text(f"a 1.5\nutt7 {text}\n")
    with pytest.raises(InputError, match=f"utt7 has {text}"):
        read_float_table(tmp_path / "utt2snr")


def test_keys_are_written_in_byte_order(tmp_path):
    write_table(tmp_path / "table", {"é": 1, "a-1": 2, "a": 3, "Z": 4, "a10": 5, "a9": 6})
    assert (tmp_path / "table").read_bytes() == "Z 4\na 3\na-1 2\na10 5\na9 6\né 1\n".encode()


def test_table_is_read_from_command_unless_it_fails():
    assert read_table("echo a b |") == {"a": "b"}
    with pytest.raises(InputError, match="status 1"):
        read_table("echo a b; false |")
