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
MAX_LISTED = 200  # characters of a header in a message


class Chunk(NamedTuple):
    """Some rows of a table, as columns."""

    lines: Sequence[int]  # each row's number in the file
    columns: Sequence[Column]


def chunks_of(rows: Iterable[tuple[int, Sequence[str]]]) -> Iterator[Chunk]:
    """Chunks of rows that have one width, each given with its number. Empty rows are left out."""
    filled = ((line, row) for line, row in rows if "".join(row).strip())
    while batch := dict(islice(filled, CHUNK_ROWS)):
        yield Chunk(list(batch), list(map(Column, zip(*batch.values(), strict=True))))


def trimmed(rows: list[list[str]]) -> list[list[str]]:
    """The rows without the empty columns that a spreadsheet leaves at the right."""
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
    takes_fields: bool = True  # whether the user can give any

    def find(self, header: Sequence[str], fields: Mapping[str, str] | None = None) -> dict[str, int]:
        """The index of the column of each role that has one."""
        fields = self.fields if fields is None else fields
        found = columns_named(header, fields)
        taken = {index for role, index in found.items() if role in self.usual}
        free: dict[str, int] = {}  # the first column with each key
        for index, name in enumerate(header):
            if index not in taken:
                free.setdefault(column_key(name), index)
        for role, keys in self.usual.items():
            present = [key for key in keys.split() if key in free]
            if present and role not in fields:
                found[role] = free.pop(present[0])
        return found

    def fits(self, cells: Sequence[str]) -> bool:
        """Whether a row is the header: even if the user has misspelt a name, so that the message can say which."""
        roles = set(self.find(cells))
        if self.fields:
            roles.update(self.find(cells, fields={}))
        return any(roles.issuperset(need) for need in self.needs)


def column_named(header: Sequence[str], name: str) -> int | None:
    """The index of a column. A path's last part will do, as one setting serves a fleet's messages and its exports."""
    if name in header:
        return header.index(name)
    keys = [column_key(each) for each in header]
    last_part = name.rpartition(".")[2]
    for key in (column_key(name), column_key(last_part)):
        if key and key in keys:
            return keys.index(key)
    return None


def columns_named(header: Sequence[str], names: Mapping[str, str]) -> dict[str, int]:
    """For each key of `names`, the index of the column with that name, if there is one."""
    indexes = {key: column_named(header, name) for key, name in names.items()}
    return {key: index for key, index in indexes.items() if index is not None}


def listed(names: Iterable[str]) -> str:
    """Names of columns, for a message."""
    return ", ".join(names)[:MAX_LISTED]


def no_column(table: str, header: Sequence[str], role: str, fields: Mapping[str, str]) -> UnrecognisedError:
    wanted = repr(fields[role]) if role in fields else f"for {role}"
    choice = listed(name for name in header if name)
    return UnrecognisedError(f"{table} has no column {wanted}: choose with --field {role}=NAME from {choice}")


@dataclass(frozen=True)
class Table:
    """A sheet whose header has been found."""

    name: str
    header: list[str]
    roles: dict[str, int]  # the index of each role's column
    chunks: Callable[[Counter[str]], Iterator[Chunk]]  # from the top each time, counting the rows that it skips
    label: str  # the name of the file or the worksheet
    title: list[list[str]]  # the rows above the header
    headless: bool  # the header is that of --columns

    def require(self, roles: Iterable[str], fields: Mapping[str, str]) -> None:
        """Refuses the table unless each role has just one column."""
        for role in roles:
            if role not in self.roles:
                raise no_column(self.name, self.header, role, fields)
            name = self.header[self.roles[role]]
            if role not in fields and self.header.count(name) > 1:
                raise BoundforError(f"{self.name} has two columns called {name!r}: rename one of them")

    def column(self, chunk: Chunk, role: str) -> Column:
        return chunk.columns[self.roles[role]]

    def check_ids(self, chunk: Chunk, *roles: str) -> None:
        """Refuses ids that a spreadsheet has rounded, in whichever of these roles the table has."""
        for role in roles:
            if role not in self.roles:
                continue
            cells, codes = self.column(chunk, role).coded
            for code, cell in enumerate(cells):
                if "E+" in cell and ROUNDED.fullmatch(cell.strip()):
                    line = chunk.lines[codes.tolist().index(code)]
                    problem = f"a spreadsheet rounded the id to {cell}, which runs several together"
                    raise self.error(line, f"{problem}: export it again with the column as text")

    def error(self, line: int, problem: str) -> BoundforError:
        return BoundforError(f"{self.name}, line {line}: {problem}")
