"""Polls a GTFS-Realtime feed of vehicle positions."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus

import orjson

from boundfor.messages.errors import UnusableError
from boundfor.stream.bridges.records import Record, records_of
from boundfor.stream.bridges.sink import Sink
from boundfor.stream.web.fetching import Answer, FetchError, fetch, host_of
from boundfor.tracks.gtfs import MAX_FEED_BYTES, Positions
from boundfor.tracks.wire import Message, Wire

log = logging.getLogger(__name__)

_MAX_BACK_OFF_S = 300
_MAX_RETRY_AFTER_S = 3600
_STALE_S = 900
# Each header that marks a version of the feed, and the one that asks for the feed only if it has changed since.
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


async def poll(
    sink: Sink, wire: Wire, positions: Positions, url: str, key_header: Mapping[str, str], every_s: float
) -> None:
    """Sends the feed's new positions to Kafka, for ever. After a failure it waits longer each time."""
    conditions: dict[str, str] = {}
    wait_s = every_s
    is_first = True
    log.info("Polling the feed at %s every %g s, for %s", host_of(url), every_s, sink.topic)
    while True:
        started = time.monotonic()
        retry_after_s = 0
        try:
            headers = {**key_header, **conditions}
            answer = await fetch(url, headers, limit=MAX_FEED_BYTES, follow_redirects=not key_header)
            retry_after_s = _retry_after_s(answer)
            if answer.status != HTTPStatus.NOT_MODIFIED:
                messages = positions.new_in(answer.checked())
                if is_first and not messages:
                    log.warning("The feed has no vehicle positions now. Is it the VehiclePositions feed?")
                elif is_first:
                    messages = _without_stale(messages)
                is_first = False
                await sink.write_patiently(_records(wire, messages))
                conditions = _only_if_changed(answer)
            wait_s = every_s
        except (FetchError, UnusableError) as error:
            wait_s = max(every_s, retry_after_s, min(2 * wait_s, _MAX_BACK_OFF_S))
            cause = error if isinstance(error, FetchError) else "it is not GTFS-Realtime in Protobuf"
            log.warning("Cannot read the feed at %s: %s. Trying again in %g s", host_of(url), cause, wait_s)
            started = time.monotonic()
        await asyncio.sleep(started + wait_s - time.monotonic())


def _retry_after_s(answer: Answer) -> int:
    """How long the server asks us to wait, or 0."""
    with suppress(ValueError):
        return min(int(answer.headers.get("Retry-After", "")), _MAX_RETRY_AFTER_S)
    return 0


def _only_if_changed(answer: Answer) -> dict[str, str]:
    """The headers that ask for the feed only if it differs from this answer."""
    return {condition: answer.headers[mark] for mark, condition in _CONDITIONS.items() if mark in answer.headers}


def _records(wire: Wire, messages: list[Message]) -> list[Record]:
    records = []
    for message in messages:
        records += records_of(wire, orjson.dumps(message))
    return records


def _without_stale(messages: list[Message]) -> list[Message]:
    """Drops the positions that are much older than most.

    A vehicle can stay in a feed for hours after its last report, which an earlier run of the bridge has sent. The
    worker knows a repeat only while it remembers the trip.
    """
    times = sorted(message["ts"] or 0 for message in messages)
    median_ts = times[len(times) // 2]
    return [message for message in messages if (message["ts"] or 0) >= median_ts - _STALE_S]
