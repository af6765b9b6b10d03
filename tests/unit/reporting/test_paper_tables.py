"""A paper's table as CSV and LaTeX."""

from snrplda.reporting.paper_tables import NO_VALUE, Estimate, PaperTable

TABLE = PaperTable(
    "table1",
    "caption",
    [("System",), ("a_b", "EER"), ("a_b", "DCF")],
    [[r"=x & \y", Estimate(2.5, (1.0, 4.0)), NO_VALUE], ["[z]", Estimate(1.125), Estimate(0.5, format_spec=".3f")]],
)


def test_csv_has_numbers_and_interval_bounds_in_their_own_columns():
    assert TABLE.to_csv().splitlines() == [
        'System,"a_b, EER","a_b, EER, lower","a_b, EER, upper","a_b, DCF"',
        r"'=x & \y,2.5,1.0,4.0,",
        "[z],1.125,,,0.5",
    ]


def test_latex_escapes_text_groups_columns_and_marks_minimum():
    latex = TABLE.to_latex()
    assert r"\multicolumn{2}{c}{a\_b}" in latex
    assert r"=x \& \textbackslash{}y & 2.50 {\scriptsize [1.0, 4.0]} & -- \\" in latex
    assert r"{[}z{]} & \textbf{1.12} & \textbf{0.500} \\" in latex
