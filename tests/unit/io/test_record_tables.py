"""CSV for spreadsheets, and JSON Lines."""

import csv

from snrplda.io.record_tables import escape_csv_text, read_json_lines, write_csv, write_json_lines

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.mark.parametrize(
    "text", ["=1+1", "+15551234", "-a", "@SUM(A1)", "\t=1", "007", "1e5", "2026-01-02", "3/4", "Mar-1", "TRUE", "'x"]
)
def test_formula_number_or_date_is_escaped(text):
    assert escape_csv_text(text) == f"'{text}"


@pytest.mark.parametrize("text", ["alice", "May", "e1", "calls/007.wav", "007.wav", "José", "id10270"])
def test_plain_text_is_unchanged(text):
    assert escape_csv_text(text) == text


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text(), min_size=2, max_size=4))
def test_any_text_survives_a_round_trip(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "records"
    write_csv(path, [list(map(escape_csv_text, texts))])
    with open(path, newline="", encoding="utf-8") as file:
        [row] = csv.reader(file)
    assert [field.removeprefix("'") for field in row] == texts
    write_json_lines(path, [{"texts": texts}])
    assert list(read_json_lines(path)) == [{"texts": texts}]
