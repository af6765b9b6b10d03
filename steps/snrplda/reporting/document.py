"""A document as a list of blocks, rendered as Markdown or as one self-contained HTML page."""

import base64
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from snrplda.reporting.text_tables import Table, escape_markdown


class Heading(NamedTuple):
    text: str


class Paragraph(NamedTuple):
    text: str


class CodeBlock(NamedTuple):
    text: str


class BulletList(NamedTuple):
    items: list[str]


class RenderedFigure(NamedTuple):
    name: str  # the stem of its files in plots/
    caption: str
    png: bytes
    pdf: bytes
    width_inches: float

    @property
    def png_base64(self) -> str:
        return base64.b64encode(self.png).decode()


type Block = Heading | Paragraph | CodeBlock | BulletList | Table | RenderedFigure


def render_markdown(title: str, blocks: Sequence[Block]) -> str:
    """Return a Markdown document, which links to the figures in plots/."""
    return "\n\n".join([f"# {escape_markdown(title)}", *map(_render_markdown_block, blocks)]) + "\n"


def render_html(title: str, blocks: Sequence[Block]) -> str:
    """Return an HTML page with the figures embedded. The template escapes all text."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    typed_blocks = [(type(block).__name__, block) for block in blocks]
    page = environment.get_template("document.html.jinja").render(title=title, typed_blocks=typed_blocks)
    # Spell escaped quotes as html.escape does, so that reports can be diffed against those of earlier releases.
    return page.replace("&#34;", "&quot;").replace("&#39;", "&#x27;")


def _render_markdown_block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"## {escape_markdown(text)}"
        case Paragraph(text):
            return escape_markdown(text)
        case CodeBlock(text):
            return textwrap.indent(text, "    ")
        case BulletList(items):
            return "\n".join(f"- {escape_markdown(item)}" for item in items)
        case RenderedFigure():
            return f"![{escape_markdown(block.caption)}](plots/{block.name}.png)"
        case Table():
            paragraphs = [f"### {escape_markdown(block.title)}", block.to_markdown()]
            if block.caption:
                paragraphs.append(escape_markdown(block.caption))
            return "\n\n".join(paragraphs)
