"""A table, whichever file it came from, and which of its columns is which."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from boundfor.messages.errors import BoundforError
from boundfor.replay.reading.cells import ROUNDED, Column, column_key
from boundfor.replay.reading.sources import UnrecognisedError

CHUNK_ROWS = 4096
HEADER_ROWS = 100  # how far down a header is looked for


class Chunk(NamedTuple):
    lines: Sequence[int]
    columns: Sequence[Column]


def chunks_of(rows: Iterable[tuple[int, Sequence[str]]]) -> Iterator[Chunk]:
    """From rows of one width, each with its number. Empty ones are left out."""
    filled = ((line, row) for line, row in rows if "".join(row).strip())
    while batch := dict(islice(filled, CHUNK_ROWS)):
        yield Chunk(list(batch), list(map(Column, zip(*batch.values(), strict=True))))


def trimmed(rows: list[list[str]]) -> list[list[str]]:
    """Without the empty columns that a spreadsheet leaves at the right."""
    width = max((index + 1 for row in rows for index, cell in enumerate(row) if cell), default=0)
    return [row[:width] for row in rows]


class Sheet(NamedTuple):
    """What each format gives: rows in which the header is still to be found."""

    name: str
    top: Iterable[list[str]]  # the first rows
    chunks: Callable[[int, list[str], Counter[str]], Iterator[Chunk]]  # below so many rows, under this header
    label: str  # the name of the file or the worksheet
    named: bool = False  # the format names its columns, so `top` is just the header


@dataclass(frozen=True)
class Layout:
    """The kind of table that a caller wants. A role is our name for a column."""

    usual: Mapping[str, str]  # for each role, the keys of its usual names, best first
    needs: Sequence[Sequence[str]]  # a header has all the roles of one of these
    kind: str  # for messages: "is not a file of ..."
    wanted: str  # "has no header with ..."
    advice: str
    fields: Mapping[str, str] = field(default_factory=dict)  # the user's names, which replace the usual ones

    def find(self, header: Sequence[str], fields: Mapping[str, str] | None = None) -> dict[str, int]:
        """The index of the column of each role that has one."""
        fields = self.fields if fields is None else fields
        keys = list(map(column_key, header))
        found = {role: index for role, name in fields.items() if (index := column_named(header, name)) is not None}
        taken = {index for role, index in found.items() if role in self.usual}
        free = {key: index for index, key in reversed(list(enumerate(keys))) if index not in taken}
        for role, names in self.usual.items():
            if role not in fields and (key := next(filter(free.__contains__, names.split()), None)):
                found[role] = free.pop(key)
        return found

    def fits(self, cells: Sequence[str]) -> bool:
        """Even if the user has misspelt a name, so that the message can say which."""
        found = self.find(cells).keys() | (self.find(cells, {}) if self.fields else {}).keys()
        return any(map(found.issuperset, self.needs))


def column_named(header: Sequence[str], name: str) -> int | None:
    """Also takes the last part of a path, as one setting serves a fleet's messages and its exports."""
    if name in header:
        return header.index(name)
    keys = [column_key(each) for each in header]
    wanted = (column_key(name), column_key(name.rpartition(".")[2]))
    return next((keys.index(key) for key in wanted if key and key in keys), None)


def no_column(table: str, header: Sequence[str], role: str, fields: Mapping[str, str]) -> UnrecognisedError:
    wanted = repr(fields[role]) if role in fields else f"for {role}"
    listed = ", ".join(filter(None, header))[:200]
    return UnrecognisedError(f"{table} has no column {wanted}: choose with --field {role}=NAME from {listed}")


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    roles: dict[str, int]
    chunks: Callable[[Counter[str]], Iterator[Chunk]]  # from the top each time, counting the rows that it skips
    label: str
    title: list[list[str]]  # the rows above the header
    headless: bool  # the header is that of --columns

    def require(self, roles: Iterable[str], fields: Mapping[str, str]) -> None:
        for role in roles:
            if role not in self.roles:
                raise no_column(self.name, self.header, role, fields)
            if role not in fields and self.header.count(name := self.header[self.roles[role]]) > 1:
                raise BoundforError(f"{self.name} has two columns called {name!r}: rename one of them")

    def check_ids(self, chunk: Chunk, *roles: str) -> None:
        for cells, codes in (chunk.columns[self.roles[role]].coded for role in roles if role in self.roles):
            if cell := next((cell for cell in cells if "E+" in cell and ROUNDED.fullmatch(cell.strip())), None):
                line = chunk.lines[codes.tolist().index(cells.index(cell))]
                problem = f"a spreadsheet rounded the id to {cell}, which runs several together"
                raise self.fail(line, f"{problem}: export it again with the column as text")

    def fail(self, line: int, problem: object) -> BoundforError:
        return BoundforError(f"{self.name}, line {line}: {problem}")
