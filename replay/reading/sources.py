"""The files behind a path: itself, a folder's contents or an archive's members, unpacked as they are read."""

import gzip
import io
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import ijson  # type: ignore[import-untyped]

from boundfor.messages.errors import BoundforError
from boundfor.tracks.escaping import as_typed

MAX_NESTING = 3
MAX_LINE = 16 << 20  # characters
HEAD = 4096  # bytes by which a file's format is told
JSON_PIECE = 1 << 16  # characters parsed at a time
ZIP_ENCRYPTED = 0x1  # a member's flag
# What files begin with.
GZIP = b"\x1f\x8b"
ZIP = b"PK\x03\x04"
EMPTY_ZIP = b"PK\x05\x06"
PARQUET = b"PAR1"

TEXT_SUFFIXES = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".gpx", ".plt"}
# The Porto archives, UCI's and Kaggle's, also hold test trips that are cut short and would pass for whole ones.
PORTO_TRIPS = "train.csv.zip"
PORTO_CONTEST_FILES = {"Porto_taxi_data_test_partial_trajectories.csv", "sampleSubmission.csv.zip"}
# Hidden files, and what macOS, Excel and Spark leave beside the real ones.
CLUTTER = re.compile(r"\.(?!\.$)|__MACOSX|~\$|_(SUCCESS|metadata|common_metadata|temporary)$")
ENCODING_CURE = "save it as UTF-8, or give --encoding, such as cp1252 or utf-16"
UNPACKING_ERRORS = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)


class UnrecognisedError(BoundforError):
    """Not the kind of file wanted. Fatal for a file that the user named; counted for one in a folder."""


@dataclass(frozen=True)
class Source:
    """One file's contents, on disk or inside an archive."""

    path: PurePosixPath  # an archive counts as a folder
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    named: bool  # by the user, not found in a folder or among an archive's members

    def __str__(self) -> str:
        return str(self.path)

    @property
    def stem(self) -> str:
        return printable(PurePosixPath(self.path.name.removesuffix(".gz")).stem)

    @property
    def partitions(self) -> dict[str, str]:
        """What its folders say of every row, as Hive, Spark and pyarrow name them: vehicle_id=7."""
        folders = [printable(part) for part in self.path.parent.parts]
        pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
        return {unquote(key): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}

    @cached_property
    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(HEAD)

    def start(self, encoding: str) -> str:
        """The first of its text, by which its format is told. Empty for Parquet and XLSX, which are not text."""
        return "" if self.head.startswith((PARQUET, ZIP)) else self.head.decode(encoding, "replace").lstrip()

    @contextmanager
    def text(self, encoding: str, errors: str = "strict") -> Iterator[io.TextIOWrapper]:
        with self.open() as stream, io.TextIOWrapper(stream, encoding, errors) as text:
            yield text

    def lines(self, encoding: str) -> Generator[str, None, None]:
        with self.text(encoding) as text:
            for number, line in enumerate(iter(partial(text.readline, MAX_LINE), ""), 1):
                if len(line) == MAX_LINE:
                    raise self.too_long(number)
                yield line

    def too_long(self, line: int) -> BoundforError:
        return BoundforError(f"{self}: line {line} is over the limit of {MAX_LINE >> 20} MB")

    def json_values(self, prefix: str, encoding: str) -> Iterator[object]:
        """The JSON values at `prefix`, one at a time. "item" is each member of an array."""
        items = ijson.sendable_list()
        unfinished = 0  # characters since the last whole value
        parser = ijson.items_coro(items, prefix, multiple_values=True, use_float=True)
        try:
            with self.text(encoding) as text:
                for piece in iter(partial(text.read, JSON_PIECE), ""):
                    parser.send(piece.encode())
                    unfinished = 0 if items else unfinished + len(piece)
                    if unfinished > MAX_LINE:
                        raise BoundforError(f"{self} has a JSON value over the limit of {MAX_LINE >> 20} MB")
                    yield from items
                    items.clear()
            parser.close()
            yield from items
        except ijson.JSONError as error:
            problem = str(error).strip("b'").replace("\\n", "\n").partition("\n")[0]
            raise BoundforError(f"{self} is not valid JSON: {problem}") from error
        finally:
            with suppress(ijson.JSONError):  # stopping early leaves it in mid-value
                parser.close()

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """Opens it for a format that keeps its index at the end. What is packed is first copied to a nameless file."""
        with self.open() as stream:
            if isinstance(stream, io.BufferedReader):
                yield stream
            else:
                with tempfile.TemporaryFile(prefix="boundfor-") as copy:
                    shutil.copyfileobj(stream, copy)
                    copy.seek(0)
                    yield copy

    @contextmanager
    def explained(self, cure: str = ENCODING_CURE) -> Iterator[None]:
        """Turns the failures of unpacking and decoding into one line that names this file."""
        try:
            with blaming(f"{self} is damaged or cut short", *UNPACKING_ERRORS):
                yield
        except UnicodeError as error:
            raise self.not_text(cure) from error
        except OSError as error:
            raise BoundforError(f"{self}: {error.strerror or error}") from error

    def not_text(self, cure: str = ENCODING_CURE) -> BoundforError:
        """The error for what cannot be decoded. It blames the encoding only if the name promises text."""
        if not {suffix.lower() for suffix in self.path.suffixes} & TEXT_SUFFIXES:
            return UnrecognisedError(f"{self} is not a file of pings or journeys: it is neither text, Parquet nor XLSX")
        return BoundforError(f"{self} is in another text encoding: {cure}")


@contextmanager
def blaming(problem: str, *errors: type[Exception]) -> Iterator[None]:
    """Turns a library's errors into one line that begins with the problem."""
    try:
        yield
    except errors as error:
        raise BoundforError(f"{problem}: {error}") from error


def is_binary(start: str) -> bool:
    """Whether over 2 % of it are zeros."""
    return start.count("\0") > len(start) / 50 + 1


def printable(name: str) -> str:
    """A file's name, with ? for bytes that are not text."""
    return as_typed(name).encode(errors="replace").decode()


def check_exists(path: Path) -> None:
    if not path.exists():
        raise BoundforError(f"{path}: no such file or folder")
    if not path.is_dir() and not path.is_file():
        raise BoundforError(f"{path} is a pipe or a device: save its contents to a file first")


def sources(path: Path) -> Iterator[Source]:
    """The files behind a path, by name. A member of an archive can be opened until the next is asked for."""
    check_exists(path)
    named = path.is_file()
    for file in [path] if named else _files_in(path):
        yield from _unpack(Source(PurePosixPath(file.as_posix()), partial(_open, file), named), depth=0)


def _files_in(folder: Path) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(file for file in files if not _is_clutter(file.relative_to(folder).parts))


def _open(file: Path) -> IO[bytes]:
    return file.open("rb")


def _is_clutter(parts: tuple[str, ...]) -> bool:
    return any(map(CLUTTER.match, parts))


def _unpack(source: Source, depth: int) -> Iterator[Source]:
    with source.explained():
        magic = source.head
        if not magic.startswith((GZIP, ZIP, EMPTY_ZIP)):
            yield source
        elif depth == MAX_NESTING:
            raise BoundforError(f"{source} is packed more than {MAX_NESTING} times over: unpack it first")
        elif magic.startswith(GZIP):
            yield from _unpack(replace(source, open=partial(_gunzipped, source)), depth + 1)
        else:
            yield from _unzip(source, depth)


def _unzip(source: Source, depth: int) -> Iterator[Source]:
    with source.seekable() as stream, zipfile.ZipFile(stream) as archive:
        if "xl/workbook.xml" in archive.namelist():  # XLSX, which is one file to its reader
            yield source
            return
        for member in _members(source, archive):
            yield from _unpack(member, depth + 1)


def _members(source: Source, archive: zipfile.ZipFile) -> list[Source]:
    """The files to read in an archive, by name."""
    files = _files_by_path(archive)
    if any(member.flag_bits & ZIP_ENCRYPTED for member in files.values()):
        raise BoundforError(f"{source} is protected by a password: unpack it first")
    names = {path.name for path in files}
    if PORTO_TRIPS in names and names & PORTO_CONTEST_FILES:
        files = {path: member for path, member in files.items() if path.name == PORTO_TRIPS}
    named = source.named and len(files) == 1
    return [Source(source.path / path, partial(archive.open, files[path]), named) for path in sorted(files)]


def _files_by_path(archive: zipfile.ZipFile) -> dict[PurePosixPath, zipfile.ZipInfo]:
    """Its members, but for folders, empty files and clutter."""
    files = {}
    for member in archive.infolist():
        path = PurePosixPath(member.filename.replace("\\", "/").lstrip("/"))
        if member.file_size and not _is_clutter(path.parts):
            files[path] = member
    return files


@contextmanager
def _gunzipped(source: Source) -> Iterator[Any]:
    with source.open() as packed, gzip.open(packed) as stream:
        yield stream
