"""A page's tables. None scrolls, as paper cannot, and a figure that is cut off reads as another figure.

Where a table's columns do not fit side by side, it is stacked: each row becomes a block of labelled figures.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from html import escape
from itertools import chain, repeat
from string import Template

from boundfor.models.report.sections import Cell, Table

# Widths are in CSS's ch, which is the width of a digit.
_FIRST_COLUMN_CH = 13  # its text may break anywhere
_PADDING_CH = 1.5
_CHARACTER_CH = 1.1  # allows for bold type and wide letters
_STACKED = Template("""
@container (width < ${width}ch) {
  .needs-$width, .needs-$width tbody { display: block }
  .needs-$width thead { display: none }
  .needs-$width tr { display: grid; grid-template-columns: repeat(auto-fill, minmax(12ch, 1fr)); align-items: end }
  .needs-$width td { text-align: left; padding: .2em .5em .2em 0; overflow-wrap: anywhere }
  .needs-$width td:first-child { grid-column: 1 / -1; font-weight: 600 }
  .needs-$width td + td::before { content: attr(data-column); display: block; font-size: 12px; color: #4a5565 }
}""")


def table_html(table: Table) -> str:
    headings = "".join(f"<th>{escape(column)}</th>" for column in table.columns)
    head = f"<thead><tr>{headings}</tr></thead>" if any(table.columns) else ""
    rows = []
    for cells in table.rows:
        labelled = zip(cells, chain(table.columns, repeat("")), strict=False)
        rows.append(f"<tr>{''.join(_cell_html(cell, column) for cell, column in labelled)}</tr>")
    html = f'<table class="needs-{_least_width_ch(table)}">{head}<tbody>{"".join(rows)}</tbody></table>'
    return f'<div class="table">{html}</div>'


def stacking_style(tables: Iterable[Table]) -> str:
    """The CSS that stacks each of these tables where it has less room than it needs."""
    widths = sorted(set(map(_least_width_ch, tables)))
    return "".join(_STACKED.substitute(width=width) for width in widths)


def _cell_html(cell: Cell, column: str) -> str:
    return f'<td data-column="{escape(column)}">{escape(cell.text)}<small>{escape(cell.aside)}</small></td>'


def _least_width_ch(table: Table) -> int:
    """The width at which each column after the first holds its longest word or figure."""
    longest = defaultdict[int, int](int)
    for row in [[Cell(column) for column in table.columns], *table.rows]:
        for number, cell in enumerate(row[1:]):
            words = f"{cell.text} {cell.aside}".split()
            longest[number] = max([longest[number], *map(len, words)])
    return _FIRST_COLUMN_CH + math.ceil(sum(_CHARACTER_CH * length + _PADDING_CH for length in longest.values()))
