"""Rendering a document as HTML."""

import html

from snrplda.reporting.document import BulletList, CodeBlock, Heading, Paragraph, RenderedFigure, render_html
from snrplda.reporting.text_tables import Table

import pytest

MARKUP = """<script>"a" & 'b' {{ 1 + 1 }} &#34;"""


@pytest.mark.parametrize(
    ("block", "occurrence_count"),
    [
        (Heading(MARKUP), 1),
        (Paragraph(MARKUP), 1),
        (CodeBlock(MARKUP), 1),
        (BulletList([MARKUP, MARKUP]), 2),
        (Table(MARKUP, [MARKUP], [[MARKUP], [f"{MARKUP} [{MARKUP}]"]], MARKUP), 6),
        (RenderedFigure("det", MARKUP, b"png", b"pdf", 3.5), 2),
    ],
    ids=lambda value: type(value).__name__,
)
def test_text_of_every_block_is_escaped_once(block, occurrence_count):
    page = render_html("title", [block])
    assert page.count(html.escape(MARKUP)) == occurrence_count
    assert "<script" not in page


def test_title_is_escaped():
    page = render_html(MARKUP, [])
    assert f"<title>{html.escape(MARKUP)}</title>" in page
    assert f"<h1>{html.escape(MARKUP)}</h1>" in page


def test_confidence_interval_has_its_own_element():
    page = render_html("title", [Table("EER", ["system", "all"], [["final", "1.25 [1.0, 1.5]"]])])
    assert "<tr><td>final</td><td>1.25<span> [1.0, 1.5]</span></td></tr>" in page


def test_figure_is_embedded_at_its_width():
    page = render_html("title", [RenderedFigure("det", "DET", b"png", b"pdf", 3.5)])
    assert '<figure style="width:490px"><img alt="DET" src="data:image/png;base64,cG5n">' in page
