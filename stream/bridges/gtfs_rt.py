"""Polls a GTFS-Realtime feed of vehicle positions."""

import asyncio
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from itertools import islice

import orjson

from boundfor.messages.errors import UnusableError
from boundfor.stream.bridges.records import records_of
from boundfor.stream.bridges.sink import Sink
from boundfor.stream.web.fetching import Answer, FetchError, fetch, host_of
from boundfor.tracks.gtfs import MAX_FEED_BYTES, Positions
from boundfor.tracks.wire import Message, Wire

log = logging.getLogger(__name__)

_MAX_BACK_OFF_S = 300
_MAX_RETRY_AFTER_S = 3600
_STALE_S = 900
_BATCH_PINGS = 4096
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
        retry_after_s = 0.0
        try:
            headers = {**key_header, **conditions}
            answer = await fetch(url, headers, limit=MAX_FEED_BYTES, follow_redirects=not key_header)
            retry_after_s = _retry_after_s(answer)
            if answer.status != HTTPStatus.NOT_MODIFIED:
                feed = answer.checked()
                messages = _fresh_in(feed, positions) if is_first else positions.new_in(feed)
                is_first = False
                await _send(sink, wire, messages)
                conditions = _only_if_changed(answer)
            wait_s = every_s
        except (FetchError, UnusableError) as error:
            wait_s = max(every_s, retry_after_s, min(2 * wait_s, _MAX_BACK_OFF_S))
            cause = error if isinstance(error, FetchError) else "it is not GTFS-Realtime in Protobuf"
            log.warning("Cannot read the feed at %s: %s. Trying again in %g s", host_of(url), cause, wait_s)
            started = time.monotonic()
        await asyncio.sleep(started + wait_s - time.monotonic())


def _retry_after_s(answer: Answer) -> float:
    """How long the server asks us to wait, or 0. It gives seconds, or a date by its own clock."""
    asked = answer.headers.get("Retry-After", "").strip()
    if asked.isdecimal():
        return min(float(asked), _MAX_RETRY_AFTER_S)
    until = _unix_time(asked)
    if until is None:
        return 0
    now = _unix_time(answer.headers.get("Date", "")) or time.time()
    return min(until - now, _MAX_RETRY_AFTER_S)


def _unix_time(http_date: str) -> float | None:
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(http_date)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()  # HTTP's oldest form names no zone
    return None


def _only_if_changed(answer: Answer) -> dict[str, str]:
    """The headers that ask for the feed only if it differs from this answer."""
    return {condition: answer.headers[mark] for mark, condition in _CONDITIONS.items() if mark in answer.headers}


async def _send(sink: Sink, wire: Wire, messages: Iterator[Message]) -> None:
    """Writes the messages some at a time: while it waits for Kafka, each takes many times its size in memory."""
    while batch := list(islice(messages, _BATCH_PINGS)):
        records = [record for message in batch for record in records_of(wire, orjson.dumps(message))]
        await sink.write_patiently(records)


def _fresh_in(first_feed: bytes, positions: Positions) -> Iterator[Message]:
    """The feed's positions, but for those that are much older than most.

    A vehicle can stay in a feed for hours after its last report, which an earlier run of the bridge has sent. The
    worker knows a repeat only while it remembers the trip.
    """
    median_ts = positions.median_ts(first_feed)
    if median_ts is None:
        log.warning("The feed has no vehicle positions now. Is it the VehiclePositions feed?")
        return iter(())
    return (message for message in positions.new_in(first_feed) if (message["ts"] or 0) >= median_ts - _STALE_S)
