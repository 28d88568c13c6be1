"""An evaluation as tables and plots, for a terminal or as one self-contained HTML page."""

import base64
import io
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Protocol, Self

from boundfor.models.bootstrap import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NAMED = 20  # files, in a list of sources
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1100px; margin: 2em auto;
       padding: 0 1em; overflow-wrap: anywhere }
h1 { margin-bottom: .2em } h2 { margin: 1.8em 0 .4em; font-size: 1.2em }
p, figcaption { color: #4a5565; margin: .3em 0 }
.plots { display: flex; flex-wrap: wrap; gap: 1em } figure { margin: 0; flex: 1 1 320px } img { width: 100% }
.scroll { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .3em .6em; text-align: right; border-bottom: 1px solid #e2e6ec; white-space: nowrap }
th:first-child, td:first-child { text-align: left } small { color: #6b7686; display: block; font-size: 11px }
.opening { display: flex; flex-wrap: wrap; gap: 0 2em } .opening section { flex: 1 1 300px; min-width: 0 }
.opening td:first-child { white-space: normal }
.verdict { margin: 1em 0; padding: .8em 1.1em; border-left: 4px solid #1b4f9c; background: #f1f5fb }
.verdict p { color: inherit } .verdict p:first-child { font-size: 1.25em; font-weight: 600; line-height: 1.3 }
dl { columns: 2 380px; margin: 0 } dl div { break-inside: avoid; padding: .2em 0 }
dt { display: inline; font-weight: 600 } dt::after { content: ": " } dd { display: inline; margin: 0; color: #4a5565 }
@media (max-width: 600px) {
  body { margin: 1em auto } h1 { font-size: 1.5em } table { font-size: 12px; overflow-wrap: normal }
  th, td { padding: .3em; white-space: normal } small { display: none }
  th:first-child, td:first-child { position: sticky; left: 0; padding-left: 0; background: #fff }
}
"""
RANGES = {"(a to b)": "Under a figure on a wide screen: the range that holds its true value, 95 times in 100."}


@dataclass(frozen=True)
class Cell:
    text: str
    aside: str = ""  # such as an interval

    @classmethod
    def of(cls, found: Estimate | None, form: str) -> Self:
        if found is None:
            return cls("-")
        return cls(f"{found.value:{form}}", f"({found.low:{form}} to {found.high:{form}})")


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Plots:
    title: str
    figures: Sequence[tuple["Figure", str]]  # each with its caption


@dataclass(frozen=True)
class Verdict:
    """The findings in plain words. It opens the page, wherever it stands among the sections."""

    sentences: Sequence[str]
    terms: Mapping[str, str]  # each with its meaning


@dataclass(frozen=True)
class Opening:
    """What a page shows right after its verdict, wherever it stands among the sections."""

    sections: Sequence[Table | Plots]


Section = Table | Plots | Verdict | Opening


class Findings(Protocol):
    """What scoring one task's models found."""

    @property
    def title(self) -> str: ...

    @property
    def notes(self) -> Sequence[str]:
        """The method, in sentences."""

    def as_json(self) -> dict[str, Any]: ...

    def tables(self) -> Sequence[Table]:
        """What a terminal shows."""

    def sections(self) -> Sequence[Section]:
        """What a page shows."""


def new_axes(width: float = 5.4, height: float = 4) -> tuple["Figure", "Axes"]:
    from matplotlib.figure import Figure  # it takes a second to load

    figure = Figure((width, height), layout="constrained")
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def add_legend(axes: "Axes", names: list[str]) -> None:
    """Names the first lines drawn. A name is the user's text, so it is not read as a formula."""
    for text in axes.legend(axes.lines[: len(names)], names, frameon=False, fontsize=8).get_texts():
        text.set_parse_math(False)


def comparison(lead: Estimate | None) -> str:
    """How a model compares with a baseline, in words. `lead` is how far it is ahead on the same examples."""
    if lead is None or lead.low <= 0 <= lead.high:
        return "not clearly different from"
    return "better than" if lead.low > 0 else "worse than"


def sources_of(paths: Sequence[object], history: Sequence[object], left_out: Counter[str]) -> list[str]:
    """What was read and what was not used, in sentences."""

    def listed(names: Sequence[object]) -> str:
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        return ", ".join(map(str, names[:_MOST_NAMED])) + more

    sentences = [f"Files scored: {listed(paths)}."]
    if history:
        sentences.append(f"Earlier data, which is not scored: {listed(history)}.")
    counts = _counted(+left_out)  # the plus drops counts of zero
    sentences.append(f"Records left out while reading: {counts}." if counts else "Nothing was left out while reading.")
    return sentences


def tell(progress: str) -> None:
    print(progress, file=sys.stderr)


def report_counts(what: str, reasons: Counter[str]) -> None:
    if reasons:
        tell(f"{what} {reasons.total():,}: {_counted(reasons)}")


def _counted(reasons: Counter[str]) -> str:
    return ", ".join(f"{count:,} {why}" for why, count in reasons.most_common())


def print_report(notes: Sequence[str], tables: Sequence[Table]) -> None:
    import rich.box  # `predict` uses this module too, and starts sooner without these
    import rich.table
    from rich.console import Console
    from rich.text import Text

    def text_of(cell: Cell) -> Text:
        aside = f" {cell.aside}" if cell.aside else ""
        return Text.assemble(_printable(cell.text), (aside, "dim"))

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
            shown.add_row(*map(text_of, row))
        console.print("", shown, sep="", end="")


def html_report(findings: Sequence[Findings], sources: Sequence[Sequence[str]] = ()) -> str:
    """One page of all the findings. `sources` has the sentences of `sources_of` for each of them.

    All text is escaped, plots are embedded images, and the page may neither run nor fetch anything.
    """
    title = ", ".join(found.title for found in findings)
    body = []
    for found, read in zip_longest(findings, sources):
        body += _chapter(found, read or ())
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


def _chapter(found: Findings, sources: Sequence[str]) -> list[str]:
    """The HTML of one task's findings."""
    sections = found.sections()
    verdicts = [section for section in sections if isinstance(section, Verdict)]
    html = [f"<h1>{escape(found.title)}</h1>"]
    html += [f'<div class="verdict">{_paragraphs(verdict.sentences)}</div>' for verdict in verdicts]
    html += [_opening(section) for section in sections if isinstance(section, Opening)]
    html += ["<h2>What was scored</h2>", _paragraphs([*sources, *_unsaid(found.notes, verdicts)])]
    html += [f"<h2>Terms</h2>{_terms(verdict.terms)}" for verdict in verdicts]
    html += [_section(section) for section in sections if isinstance(section, Table | Plots)]
    return html


def _unsaid(notes: Sequence[str], verdicts: Sequence[Verdict]) -> list[str]:
    said = {sentence for verdict in verdicts for sentence in verdict.sentences}
    return [note for note in notes if note not in said]


def _opening(opening: Opening) -> str:
    return f'<div class="opening">{"".join(map(_section, opening.sections))}</div>'


def _section(section: Table | Plots) -> str:
    shown = _table(section) if isinstance(section, Table) else _plots(section)
    return f"<section><h2>{escape(section.title)}</h2>\n{shown}</section>"


def _paragraphs(sentences: Sequence[str]) -> str:
    return "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences)


def _terms(terms: Mapping[str, str]) -> str:
    entries = (f"<div><dt>{escape(term)}</dt><dd>{escape(meaning)}</dd></div>" for term, meaning in terms.items())
    return f"<dl>{''.join(entries)}</dl>"


def _table(table: Table) -> str:
    rows = ["".join(f"<th>{escape(column)}</th>" for column in table.columns)]
    for cells in table.rows:
        rows.append("".join(f"<td>{escape(cell.text)}<small>{escape(cell.aside)}</small></td>" for cell in cells))
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="scroll"><table>{body}</table></div>'


def _plots(plots: Plots) -> str:
    from matplotlib.ticker import AutoLocator

    figures = []
    for figure, caption in plots.figures:
        for axes in figure.axes:  # at round and equal steps, so that no label has to be rounded
            ticks = axes.yaxis.get_major_locator()
            if isinstance(ticks, AutoLocator):
                ticks.set_params(steps=[1, 2, 5, 10])
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=130)
        source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
        picture = f'<img src="{source}" alt="{escape(plots.title)}">'
        figures.append(f"<figure>{picture}<figcaption>{escape(caption)}</figcaption></figure>")
    return f'<div class="plots">{"".join(figures)}</div>'


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)
