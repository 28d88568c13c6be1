"""An evaluation as tables and plots, for a terminal or as one self-contained HTML page."""

import base64
import io
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from boundfor.models.bootstrap import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1100px; margin: 2em auto;
       padding: 0 1em; overflow-wrap: anywhere }
h1 { margin-bottom: .2em } h2 { margin: 1.8em 0 .4em; font-size: 1.2em }
p, figcaption { color: #4a5565; margin: .3em 0 }
.plots { display: flex; flex-wrap: wrap; gap: 1em } figure { margin: 0; flex: 1 1 320px } img { width: 100% }
.scroll { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .3em .6em; text-align: right; border-bottom: 1px solid #e2e6ec; white-space: nowrap }
th:first-child, td:first-child { text-align: left } small { color: #6b7686; display: block; font-size: 11px }
"""


@dataclass(frozen=True)
class Cell:
    text: str
    aside: str = ""  # such as an interval

    @classmethod
    def of(cls, found: Estimate | None, form: str) -> Self:
        return cls(f"{found.value:{form}}", f"({found.low:{form}} to {found.high:{form}})") if found else cls("-")


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Plots:
    title: str
    figures: Sequence[tuple["Figure", str]]  # each with its caption


class Findings(Protocol):
    """What scoring one task's models found."""

    title: ClassVar[str]

    @property
    def notes(self) -> Sequence[str]:
        """The method, in sentences."""

    def as_json(self) -> dict[str, Any]: ...

    def tables(self) -> Sequence[Table]:
        """For a terminal."""

    def sections(self) -> Sequence[Table | Plots]:
        """For a page."""


def new_axes(width: float = 5.4, height: float = 4) -> tuple["Figure", "Axes"]:
    from matplotlib.figure import Figure  # it takes a second to load

    axes = (figure := Figure((width, height), layout="constrained")).add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def add_legend(axes: "Axes", names: list[str]) -> None:
    """For the first lines drawn. A name is the user's text, so it is not read as a formula."""
    for text in axes.legend(axes.lines[: len(names)], names, frameon=False, fontsize=8).get_texts():
        text.set_parse_math(False)


def tell(progress: str) -> None:
    print(progress, file=sys.stderr)


def report_counts(what: str, reasons: Counter[str]) -> None:
    if reasons:
        tell(f"{what} {reasons.total():,}: {', '.join(f'{count:,} {why}' for why, count in reasons.most_common())}")


def print_report(notes: Sequence[str], tables: Sequence[Table]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    for note in notes:
        console.print(_printable(note), soft_wrap=True)
    for table in tables:
        shown = rich.table.Table(title=table.title, title_justify="left", box=rich.box.SIMPLE_HEAD, pad_edge=False)
        for number, column in enumerate(table.columns):
            shown.add_column(column, justify="right" if number else "left", overflow="fold")
        for row in table.rows:
            shown.add_row(*(Text.assemble(_printable(c.text), (c.aside and f" {c.aside}", "dim")) for c in row))
        console.print("", shown, sep="", end="")


def html_report(findings: Sequence[Findings]) -> str:
    """All text is escaped, plots are embedded images, and the page may neither run nor fetch anything."""
    title, body = ", ".join(found.title for found in findings), []
    for found in findings:
        body += [f"<h1>{escape(found.title)}</h1>", *(f"<p>{escape(note)}</p>" for note in found.notes)]
        for section in found.sections():
            body += [
                f"<h2>{escape(section.title)}</h2>",
                _table(section) if isinstance(section, Table) else _plots(section),
            ]
    return "\n".join(
        [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            """<meta http-equiv="Content-Security-Policy" """
            """content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">""",
            f"<title>{escape(title)}</title><style>{STYLE}</style></head><body>",
            *body,
            "</body></html>\n",
        ]
    )


def _table(table: Table) -> str:
    rows = ["".join(f"<th>{escape(column)}</th>" for column in table.columns)]
    rows += ["".join(f"<td>{escape(c.text)}<small>{escape(c.aside)}</small></td>" for c in row) for row in table.rows]
    return f'<div class="scroll"><table>{"".join(f"<tr>{row}</tr>" for row in rows)}</table></div>'


def _plots(plots: Plots) -> str:
    figures = []
    for figure, caption in plots.figures:
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=130)
        source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
        picture = f'<img src="{source}" alt="{escape(plots.title)}">'
        figures.append(f"<figure>{picture}<figcaption>{escape(caption)}</figcaption></figure>")
    return f'<div class="plots">{"".join(figures)}</div>'


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)
