"""A report as blocks of plain strings, and the only code that turns users' text into output."""

import html
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from vktrace.text import printable
from vktrace.units import MISSING

Row = TypeVar("Row")

SHOWN_ROWS = 100
GROUP = "group"


@dataclass(frozen=True)
class Block:
    """A heading, a table and some sentences, each of which may be empty.

    The table's last column holds the names, which are never cut short or wrapped.
    """

    heading: str = ""
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    sentences: Sequence[str] = ()
    left: int = 0  # leading columns that hold words, not numbers

    def aligns_left(self, column: int) -> bool:
        return column < self.left or column == len(self.rows[0]) - 1


def tabulate(
    heading: str,
    items: Sequence[Row],
    columns: dict[str, Callable[[Row], str]],
    sentences: Sequence[str] = (),
    *,
    by: str = "",
    left: int = 0,
) -> Block:
    """A table of `items`, without the columns that have nothing to say.

    `by` is the title of the column GROUP. It is the user's word, and may be another column's too.
    """
    cells = {title: [cell(item) for item in items] for title, cell in columns.items()}
    cells = {title: texts for title, texts in cells.items() if set(texts) - {MISSING}}
    header = [by if title == GROUP else title for title in cells]
    return Block(heading, header, list(zip(*cells.values(), strict=True)), sentences, left)


def plain(report: object) -> dict[str, Any]:
    """A dataclass as the dicts, lists and numbers of JSON."""
    return msgspec.json.decode(msgspec.json.encode(report), type=dict[str, Any])


def _render(blocks: Iterable[Block], lines: Callable[[Block], Iterable[str]]) -> str:
    return "\n\n".join("\n".join(lines(b)) for b in blocks if b.rows or b.sentences)


def as_text(blocks: Iterable[Block]) -> str:
    return _render(blocks, _text_lines)


def as_markdown(blocks: Iterable[Block]) -> str:
    return _render(blocks, _markdown_lines)


def as_html(blocks: Iterable[Block]) -> str:
    return _render(blocks, _html_lines)


def _text_lines(block: Block) -> Iterable[str]:
    indent = "  " if block.heading else ""
    if block.heading:
        yield printable(block.heading)
    if block.rows:
        rows = [[printable(cell) for cell in row] for row in (block.header, *block.rows) if row]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (
                cell.ljust(width) if block.aligns_left(column) else cell.rjust(width)
                for column, (cell, width) in enumerate(zip(row[:-1], widths, strict=False))
            )
            yield (indent + "  ".join((*cells, row[-1]))).rstrip()
    yield from (indent + printable(sentence) for sentence in block.sentences)


def _markdown(text: str) -> str:
    """Sites act on mentions, links and emoji even when escaped, but leave code spans alone."""
    text = printable(text)
    if not re.search(r"[\\`*\[\]<>|~@#&$!]|\w:\S|:\w|\b_|_\b|www\.|^\s|^[-+=] |^\d+[.)] ", text):
        return text
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"


def _markdown_lines(block: Block) -> Iterable[str]:
    if block.heading:
        yield f"#### {_markdown(block.heading)}\n"
    if block.rows:
        header = block.header or [""] * len(block.rows[0])
        rule = [":--" if block.aligns_left(column) else "--:" for column in range(len(header))]
        texts = [[_markdown(c).replace("|", r"\|") for c in row] for row in (header, *block.rows)]
        yield from (f"| {' | '.join(row)} |" for row in (texts[0], rule, *texts[1:]))
        if block.sentences:
            yield ""
    yield from (f"- {_markdown(sentence)}" for sentence in block.sentences)


def escape_html(text: str) -> str:
    return html.escape(printable(text))


def _html_lines(block: Block) -> Iterable[str]:
    def line(tag: str, row: Sequence[str]) -> str:
        sides = ("left" if block.aligns_left(column) else "right" for column in range(len(row)))
        cells = (
            f'<{tag} style="text-align:{side}">{escape_html(cell)}</{tag}>'
            for side, cell in zip(sides, row, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    if block.heading:
        yield f"<h3>{escape_html(block.heading)}</h3>"
    if block.rows:
        yield f"<table><thead>{line('th', block.header) if block.header else ''}</thead><tbody>"
        yield from (line("td", row) for row in block.rows)
        yield "</tbody></table>"
    yield from (f"<p>{escape_html(sentence)}</p>" for sentence in block.sentences)
