"""Asks a Schema Registry for a schema, and for those that it refers to."""

from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from boundfor.stream.web.fetching import Answer, FetchError, basic, fetch, host_of

Texts = dict[str, str]  # schemas by name. Each comes after those that it refers to, and the last is the record's

_NOT_FOUND = (40401, 40402, 40403)  # the registry's codes for a subject, a version and a schema
_UNUSED_ID = 2**31 - 1


class NotFoundError(Exception):
    """The registry itself says that it has no such schema. Karapace says so too of one that the user may not read."""


class Source(NamedTuple):
    """All that it takes to read the records of one schema."""

    kind: str  # AVRO, PROTOBUF or JSON
    texts: Texts


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Schema(msgspec.Struct):
    schema: str
    kind: str | None = msgspec.field(default=None, name="schemaType")
    references: list[_Reference] | None = None


class _Refusal(msgspec.Struct):
    error_code: int


class RegistryClient:
    """Uses only the requests that every registry answers alike. None is asked to compile or resolve a schema."""

    def __init__(self, url: str, login: tuple[str, str] | None = None) -> None:
        self._url = url.rstrip("/")
        self._headers = basic(*login) if login else {}
        self._probed_id = _UNUSED_ID  # until a schema has been fetched
        self.host = host_of(url)

    async def source_of(self, schema_id: int) -> Source:
        """Fetches a schema with its references. Raises NotFoundError or FetchError."""
        schema = await self._get(f"schemas/ids/{schema_id}", "it")
        self._probed_id = schema_id
        texts: Texts = {}
        await self._add_references(schema, texts, seen=set())
        texts[f"schema-{schema_id}"] = schema.schema
        return Source(schema.kind or "AVRO", texts)

    async def is_working(self) -> bool:
        """Whether it answers other requests, so that a failure to give one schema is that schema's own."""
        try:
            answer = await self._ask(f"schemas/ids/{self._probed_id}")
            if answer.status == HTTPStatus.FORBIDDEN:  # as some say of every id that is not the user's
                answer = await self._ask("subjects?limit=1")
                return answer.status == HTTPStatus.OK
            if not _is_not_found(answer):
                _schema_in(answer)
        except FetchError:
            return False
        return True

    async def _add_references(self, schema: _Schema, texts: Texts, seen: set[str]) -> None:
        """Adds to `texts` every schema that this one refers to, each after those that it refers to itself."""
        for reference in schema.references or ():
            if reference.name in seen:
                continue
            seen.add(reference.name)
            path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}?deleted=true"
            found = await self._get(path, f"version {reference.version} of {reference.subject!r}, which it refers to")
            await self._add_references(found, texts, seen)
            texts[reference.name] = found.schema

    async def _get(self, path: str, what: str) -> _Schema:
        answer = await self._ask(path)
        if _is_not_found(answer):
            raise NotFoundError(f"the registry does not have {what}, or does not let this user read it")
        return _schema_in(answer)

    async def _ask(self, path: str) -> Answer:
        return await fetch(f"{self._url}/{path}", self._headers)


def _is_not_found(answer: Answer) -> bool:
    """Whether the answer is the registry's own 404, and not that of a proxy or of a wrong address."""
    if answer.status != HTTPStatus.NOT_FOUND:
        return False
    try:
        return msgspec.json.decode(answer.body, type=_Refusal).error_code in _NOT_FOUND
    except ValueError:
        return False


def _schema_in(answer: Answer) -> _Schema:
    try:
        return msgspec.json.decode(answer.checked(), type=_Schema)
    except ValueError as error:
        raise FetchError(f"its answer is not a schema ({error})") from error
