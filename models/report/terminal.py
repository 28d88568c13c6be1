"""Reports and progress, for a terminal."""

import sys
from collections import Counter
from collections.abc import Sequence

from boundfor.models.report.sections import Cell, Table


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


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)
