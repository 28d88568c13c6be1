"""Findings as one HTML page."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from importlib.resources import files
from itertools import zip_longest

from boundfor.models.report.page_tables import stacking_style, table_html
from boundfor.models.report.plotting import png_of
from boundfor.models.report.sections import Findings, Folded, Opening, Plots, Section, Table, Verdict


def html_report(findings: Sequence[Findings], sources: Sequence[Sequence[str]] = ()) -> str:
    """One page of all the findings. `sources` has the sentences of `sources_of` for each of them.

    All text is escaped, plots are embedded images, and the page may neither run nor fetch anything.
    """
    title = ", ".join(found.title for found in findings)
    body = []
    tables: list[Table] = []
    for found, read in zip_longest(findings, sources):
        sections = found.sections()
        body += _chapter(found, sections, read or ())
        tables += _tables_in(sections)
    style = files(__package__).joinpath("page.css").read_text("utf-8") + stacking_style(tables)
    return "\n".join(
        [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            """<meta http-equiv="Content-Security-Policy" """
            """content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">""",
            f"<title>{escape(title)}</title><style>{style}</style></head><body>",
            *body,
            "</body></html>\n",
        ]
    )


def _chapter(found: Findings, sections: Sequence[Section], sources: Sequence[str]) -> list[str]:
    """The HTML of one task's findings: what they come to, and then the method and the detail, folded."""
    verdicts = [section for section in sections if isinstance(section, Verdict)]
    html = [f"<h1>{escape(found.title)}</h1>"]
    html += [f'<div class="verdict">{_paragraphs(verdict.sentences)}</div>' for verdict in verdicts]
    html += [_opening(section) for section in sections if isinstance(section, Opening)]
    html += [_section(section) for section in sections if isinstance(section, Table | Plots)]
    html.append(_fold("What was scored", _paragraphs([*sources, *_unsaid(found.notes, verdicts)])))
    html += [_fold("Terms", _terms(verdict.terms)) for verdict in verdicts]
    return html + list(_detail(sections))


def _detail(sections: Sequence[Section]) -> Iterator[str]:
    for section in sections:
        if isinstance(section, Folded) and section.sections:
            yield _fold(section.title, "".join(map(_section, section.sections)))


def _tables_in(sections: Sequence[Section]) -> Iterator[Table]:
    for section in sections:
        if isinstance(section, Table):
            yield section
        elif isinstance(section, Opening | Folded):
            yield from _tables_in(section.sections)


def _fold(title: str, html: str) -> str:
    return f"<details><summary>{escape(title)}</summary>{html}</details>"


def _unsaid(notes: Sequence[str], verdicts: Sequence[Verdict]) -> list[str]:
    said = {sentence for verdict in verdicts for sentence in verdict.sentences}
    return [note for note in notes if note not in said]


def _opening(opening: Opening) -> str:
    return f'<div class="opening">{"".join(map(_section, opening.sections))}</div>'


def _section(section: Table | Plots) -> str:
    shown = table_html(section) if isinstance(section, Table) else _plots(section)
    return f"<section><h2>{escape(section.title)}</h2>\n{shown}</section>"


def _paragraphs(sentences: Sequence[str]) -> str:
    return "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences)


def _terms(terms: Mapping[str, str]) -> str:
    entries = (f"<div><dt>{escape(term)}</dt><dd>{escape(meaning)}</dd></div>" for term, meaning in terms.items())
    return f"<dl>{''.join(entries)}</dl>"


def _plots(plots: Plots) -> str:
    figures = []
    for figure, caption in plots.figures:
        source = f"data:image/png;base64,{base64.b64encode(png_of(figure)).decode()}"
        picture = f'<img src="{source}" alt="{escape(plots.title)}">'
        figures.append(f"<figure>{picture}<figcaption>{escape(caption)}</figcaption></figure>")
    return f'<div class="plots">{"".join(figures)}</div>'
