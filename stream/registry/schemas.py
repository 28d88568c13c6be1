"""The schemas that a worker has fetched. It fetches those of a poll first, so that decoding never has to wait."""

import asyncio
import logging
import time
from collections.abc import Iterable
from http import HTTPStatus
from urllib.parse import quote, urlencode

import msgspec

from boundfor.messages.errors import UnusableError
from boundfor.stream.registry.formats import READERS, Reader
from boundfor.stream.web.fetching import FetchError, basic, fetch, host_of
from boundfor.tracks.wire import FRAME_BYTES, Message, is_framed

log = logging.getLogger(__name__)

_RETRY_S = 1
_WAITING_S = 30  # with no request for this long, the records that waited have gone to another worker
_NOT_FOUND = (40401, 40402, 40403)  # the registry's codes for a subject, a version and a schema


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


class Schemas:
    """A reader for each schema, keyed by the head of its records: five bytes, which are a zero and the id."""

    def __init__(self, url: str, login: tuple[str, str] | None = None) -> None:
        self._url = url.rstrip("/")
        self._headers = basic(*login) if login else {}
        self._readers: dict[bytes, Reader] = {}
        self._faults: dict[bytes, str] = {}  # forgotten soon, as an id that is unknown now may be given out later
        self._forget_at = 0.0
        self._trouble = ""
        self.asked_at = -float("inf")

    def is_waiting(self) -> bool:
        """Whether records are waiting for a registry that does not answer."""
        return bool(self._trouble) and time.monotonic() - self.asked_at < _WAITING_S

    def decode(self, value: bytes) -> Message:
        """The message in a record whose schema `learn` has asked for."""
        head = value[:FRAME_BYTES]
        read = self._readers.get(head)
        if not read:
            raise UnusableError(self._faults.get(head, "unknown_schema"))
        try:
            message = read(value[FRAME_BYTES:])
        except UnusableError:
            raise
        except Exception:  # the libraries raise a dozen kinds for bytes that are not of the schema
            raise UnusableError("not_of_its_schema") from None
        if type(message) is not dict:
            raise UnusableError("not_an_object")
        return message

    async def learn(self, values: Iterable[bytes | None]) -> bool:
        """Fetches the schemas of these records that are not known yet.

        Returns False, after a pause, if the registry has yet to answer for some of them.
        """
        if not self.is_waiting() and time.monotonic() > self._forget_at:
            self._faults = {}
            self._forget_at = time.monotonic() + _RETRY_S
        heads = {value[:FRAME_BYTES] for value in values if value and is_framed(value)}
        try:
            for head in heads.difference(self._readers, self._faults):
                self.asked_at = time.monotonic()
                await self._learn(head)
                if self._trouble:
                    log.info("The Schema Registry answers again")
                self._trouble = ""
        except (FetchError, msgspec.DecodeError) as error:
            if self._trouble != str(error):
                log.error("Pings wait for the Schema Registry at %s: %s", host_of(self._url), error)
            self._trouble = str(error)
            await asyncio.sleep(_RETRY_S)
            return False
        return True

    async def _learn(self, head: bytes) -> None:
        schema_id = int.from_bytes(head[1:], signed=True)
        path = f"schemas/ids/{schema_id}"
        texts: dict[str, str] = {}
        query: dict[str, str] = {}
        try:
            schema = await self._get(path, query)
            if schema.kind == "PROTOBUF":
                query = {"format": "serialized"}  # compiled, in place of its source
                schema = await self._get(path, query)
            await self._add_references(schema, query | {"deleted": "true"}, texts, seen=set())
        except UnusableError as error:
            self._faults[head] = error.reason
            return
        texts[path] = schema.schema
        try:
            make_reader = READERS[schema.kind or "AVRO"]
            self._readers[head] = make_reader(texts)
        except Exception as error:  # as in `decode`
            log.warning("Schema %d cannot be read: %r", schema_id, error)
            self._faults[head] = "unreadable_schema"

    async def _add_references(
        self, schema: _Schema, query: dict[str, str], texts: dict[str, str], seen: set[str]
    ) -> None:
        """Adds to `texts` every schema that this one refers to, each after those that it refers to itself."""
        for reference in schema.references or ():
            if reference.name in seen:
                continue
            seen.add(reference.name)
            subject = quote(reference.subject, safe="")
            found = await self._get(f"subjects/{subject}/versions/{reference.version}", query)
            await self._add_references(found, query, texts, seen)
            texts[reference.name] = found.schema

    async def _get(self, path: str, query: dict[str, str]) -> _Schema:
        """Fetches one schema.

        Only the registry's own word makes a reject. A proxy's 404, or that of a wrong address, is waited out.
        """
        answer = await fetch(f"{self._url}/{path}?{urlencode(query)}", self._headers)
        if answer.status == HTTPStatus.NOT_FOUND and answer.body.startswith(b"{"):
            refusal = msgspec.json.decode(answer.body, type=_Refusal)
            if refusal.error_code in _NOT_FOUND:
                raise UnusableError("unknown_schema")
        return msgspec.json.decode(answer.checked(), type=_Schema)
