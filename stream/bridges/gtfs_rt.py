"""Polls a GTFS-Realtime feed of vehicle positions."""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress

import orjson

from boundfor.messages.errors import UnusableError
from boundfor.stream.bridges.records import records_of
from boundfor.stream.bridges.sink import Sink
from boundfor.stream.web.fetching import FetchError, fetch, host_of
from boundfor.tracks.gtfs import MAX_FEED_BYTES, Positions
from boundfor.tracks.wire import Message, Wire

log = logging.getLogger(__name__)

_MAX_BACK_OFF_S = 300
_MAX_RETRY_AFTER_S = 3600
_STALE_S = 900
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


async def poll(sink: Sink, wire: Wire, positions: Positions, url: str, key: Mapping[str, str], every_s: float) -> None:
    """`key` is a header to send."""
    conditions = dict[str, str]()
    wait_s = every_s
    is_first = True
    log.info("Polling the feed at %s every %g s, for %s", host_of(url), every_s, sink.topic)
    while True:
        started = time.monotonic()
        asked_s = 0
        try:
            answer = await fetch(url, {**key, **conditions}, limit=MAX_FEED_BYTES, follow_redirects=not key)
            with suppress(ValueError):
                asked_s = min(int(answer.headers.get("Retry-After", "")), _MAX_RETRY_AFTER_S)
            if answer.status != 304:
                messages = positions.new_in(answer.checked())
                if is_first and not messages:
                    log.warning("The feed has no vehicle positions now. Is it the VehiclePositions feed?")
                messages = _without_stale(messages) if is_first else messages
                is_first = False
                await sink.write_patiently([each for one in messages for each in records_of(wire, orjson.dumps(one))])
                conditions = {ask: answer.headers[name] for name, ask in _CONDITIONS.items() if name in answer.headers}
            wait_s = every_s
        except (FetchError, UnusableError) as error:
            wait_s = max(every_s, asked_s, min(2 * wait_s, _MAX_BACK_OFF_S))
            cause = error if isinstance(error, FetchError) else "it is not GTFS-Realtime in Protobuf"
            log.warning("Cannot read the feed at %s: %s. Trying again in %g s", host_of(url), cause, wait_s)
            started = time.monotonic()
        await asyncio.sleep(started + wait_s - time.monotonic())


def _without_stale(messages: list[Message]) -> list[Message]:
    """A vehicle can stay in a feed for hours after its last report, which an earlier run of the bridge has sent.

    The worker knows a repeat only while it remembers the trip.
    """
    times = sorted(message["ts"] or 0 for message in messages)
    return [message for message in messages if (message["ts"] or 0) >= times[len(times) // 2] - _STALE_S]
