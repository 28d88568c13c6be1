"""The schemas that a worker has fetched. It fetches those of a poll first, so that decoding never has to wait.

While the registry as a whole is away, records wait for it. A schema that a working registry cannot give holds nothing
up: its records are rejected, and stay in Kafka for `boundfor reread`.
"""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from boundfor.messages.errors import BoundforError, UnusableError
from boundfor.stream.registry.avro import avro_reader
from boundfor.stream.registry.client import NotFoundError, RegistryClient, Texts
from boundfor.stream.registry.protobuf import protobuf_reader
from boundfor.stream.web.fetching import FetchError
from boundfor.tracks.wire import FRAME_BYTES, Message, is_framed, message_of

log = logging.getLogger(__name__)

Reader = Callable[[bytes], Any]

_READERS: dict[str, Callable[[Texts], Reader]] = {
    "AVRO": avro_reader,
    "PROTOBUF": protobuf_reader,
    "JSON": lambda _: message_of,
}
_RETRY_S = 1
_RETRY_FACTOR = 20  # a schema that has failed is left alone for so many times as long as that took
_ATTEMPTS = 5  # at a schema that a working registry fails to give
_MOST_FAILURES = 32  # in one poll. Binary junk can have another id in every record
_RECENT_S = 30  # with no such record for this long, they have stopped or have gone to another worker
_MANY_REJECTS = 10  # fewer of one schema may be stray bytes
_ROUND_S = 60  # between reminders in the log
_LINES_A_ROUND = 10
_KEPT_S = 3600  # a fault that no record has met for this long is forgotten
_QUOTED_CHARACTERS = 500


@dataclass
class _Fault:
    """Why a schema's records are rejected."""

    reason: str = "unknown_schema"
    retry_at: float = 0.0
    rejects: int = 0
    rejected_at: float = 0.0


class Schemas:
    """A reader for each schema, keyed by the head of its records: five bytes, which are a zero and the id."""

    def __init__(self, url: str, login: tuple[str, str] | None = None) -> None:
        self._registry = RegistryClient(url, login)
        self._readers: dict[bytes, Reader] = {}
        self._faults: dict[bytes, _Fault] = {}
        self._attempts: Counter[bytes] = Counter()  # that have failed in a row while the registry worked
        self._logged: set[bytes] = set()  # in this round
        self._round_ends_at = 0.0
        self._trouble = ""  # why records wait for the registry
        self.asked_at = -math.inf

    def is_ready(self) -> bool:
        """False while records wait for the registry, or a schema's records are being rejected one after another."""
        since = time.monotonic() - _RECENT_S
        if self._trouble and self.asked_at > since:
            return False
        faults = list(self._faults.values())  # this runs in another thread
        return not any(fault.rejects >= _MANY_REJECTS and fault.rejected_at > since for fault in faults)

    def decode(self, value: bytes) -> Message:
        """The message in a record whose schema `learn` has asked for."""
        head = value[:FRAME_BYTES]
        read = self._readers.get(head)
        if not read:
            fault = self._faults.get(head) or _Fault()
            fault.rejects += 1
            fault.rejected_at = time.monotonic()
            raise UnusableError(fault.reason)
        try:
            message = read(value[FRAME_BYTES:])
        except UnusableError:
            raise
        except Exception:  # the libraries raise a dozen kinds for bytes that are not of the schema
            raise UnusableError("not_of_its_schema") from None
        if not isinstance(message, dict):
            raise UnusableError("not_an_object")
        return message

    async def learn(self, values: Iterable[bytes | None]) -> bool:
        """Fetches the schemas of these records that are not known yet.

        Returns False, after a pause, if the registry has yet to answer for some of them.
        """
        if time.monotonic() > self._round_ends_at:
            self._begin_round()
        counts = Counter([value[:FRAME_BYTES] for value in values if value and is_framed(value)])
        due = [head for head, _ in counts.most_common() if self._is_due(head)]
        if not due:
            return True
        unanswered = await self._fetch_each(due)
        if unanswered:
            await self._count_attempts(unanswered)
            self._note_trouble(str(next(iter(unanswered.values()))))
            await asyncio.sleep(_RETRY_S)
            return False
        if self._trouble:
            log.info("Pings no longer wait for the Schema Registry")
        self._trouble = ""
        self._attempts.clear()
        return True

    async def require(self, value: bytes | None) -> None:
        """Like `learn` for one record, but raises if the registry is away: a command does not wait for it."""
        while not await self.learn([value]):
            if not self._attempts:
                raise BoundforError(f"the Schema Registry at {self._registry.host} cannot be used: {self._trouble}")

    def _begin_round(self) -> None:
        now = time.monotonic()
        self._round_ends_at = now + _ROUND_S
        self._logged.clear()
        self._faults = {head: fault for head, fault in self._faults.items() if fault.retry_at > now - _KEPT_S}

    def _is_due(self, head: bytes) -> bool:
        """Whether to ask for a schema. One that has failed is asked for again, as the cause may have been mended."""
        fault = self._faults.get(head)
        return fault.retry_at <= time.monotonic() if fault else head not in self._readers

    async def _fetch_each(self, heads: list[bytes]) -> dict[bytes, FetchError]:
        """Asks for these schemas, and returns those that have neither a reader nor a fault yet."""
        unanswered: dict[bytes, FetchError] = {}
        failures = 0
        for head in heads:
            self.asked_at = time.monotonic()
            try:
                await self._fetch(head)
            except FetchError as error:
                unanswered[head] = error
            failures += head not in self._readers
            if failures == _MOST_FAILURES:
                break
        return unanswered

    async def _fetch(self, head: bytes) -> None:
        """Makes a schema's reader, or notes its fault. Raises FetchError if it is worth waiting for."""
        try:
            source = await self._registry.source_of(_id_of(head))
            self._readers[head] = await asyncio.to_thread(_READERS[source.kind], source.texts)
        except FetchError as error:
            if head not in self._faults and self._attempts[head] + 1 < _ATTEMPTS:
                raise
            self._note_fault(head, "unknown_schema", f"the registry does not give it, as {error}")
        except NotFoundError as error:
            self._note_fault(head, "unknown_schema", str(error))
        except Exception as error:  # as in `decode`
            self._note_fault(head, "unreadable_schema", f"{type(error).__name__}: {error}")
        else:
            fault = self._faults.pop(head, None)
            if fault:
                advice = "To have the records that were rejected read again, run `boundfor reread`"
                log.warning("Schema %d can be read now. %s", _id_of(head), advice)

    async def _count_attempts(self, unanswered: Iterable[bytes]) -> None:
        """Counts a failure against each of these schemas, unless the whole registry is at fault."""
        self.asked_at = time.monotonic()
        if await self._registry.is_working():
            self._attempts.update(list(unanswered))
        else:
            self._attempts.clear()

    def _note_trouble(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.error("Pings wait for the Schema Registry at %s: %s", self._registry.host, trouble)
        self._trouble = trouble

    def _note_fault(self, head: bytes, reason: str, cause: str) -> None:
        now = time.monotonic()
        fault = self._faults.setdefault(head, _Fault())
        fault.reason = reason
        fault.retry_at = now + max(_RETRY_S, _RETRY_FACTOR * (now - self.asked_at))
        if head not in self._logged and len(self._logged) < _LINES_A_ROUND:
            self._logged.add(head)
            log.error(
                "Records of schema %d at %s are rejected as %s: %s. Once that is mended, run `boundfor reread`",
                _id_of(head),
                self._registry.host,
                reason,
                " ".join(cause.split())[:_QUOTED_CHARACTERS].rstrip("."),
            )


def _id_of(head: bytes) -> int:
    return int.from_bytes(head[1:], signed=True)
