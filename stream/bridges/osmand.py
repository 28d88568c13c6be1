"""The OsmAnd protocol's query or form, which Traccar's client and many other trackers send."""

import logging
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, tzinfo

import orjson

from boundfor.messages.errors import UnusableError
from boundfor.stream.bridges.records import Record, record_of, records_of
from boundfor.tracks.ping import seconds
from boundfor.tracks.values import MAX_ID_LENGTH, parse_time_ms
from boundfor.tracks.wire import Message, Wire

log = logging.getLogger(__name__)

_SECRETS = ("token", "notificationToken")  # fields that must not reach Kafka
# The protocol's own name for the time, and then those that senders' templates have.
_TIME_NAMES = ("timestamp", "time", "ts", "tst", "fixtime", "gpstime", "datetime", "date_time", "utc", "date")
_POSITION_NAME = re.compile("(gps.?)?(lat|lon|lng|loc|pos|coord)", re.IGNORECASE)
_LOST_PLUS = re.compile(r"(?<=\d) {1,2}(?=\d\d:?\d\d$)")  # in a query, the + of an offset means a space


class SetupError(Exception):
    """A sender is set up so that none of its reports can be used. The message quotes nothing that it sent."""


class OsmAnd:
    """Reads reports. `zone` is that of times which name none."""

    def __init__(self, wire: Wire, zone: tzinfo | None) -> None:
        self._wire = wire
        self._zone = zone
        self._has_dated_one = False

    def records_of(self, vehicle: str, fields: Mapping[str, str]) -> list[Record]:
        """The record for a report. A heartbeat or a push token has no position, and gives none."""
        if len(vehicle) > MAX_ID_LENGTH:
            raise SetupError(f"The id is over the limit of {MAX_ID_LENGTH} characters.")
        ping = _position(fields) | {name: value for name, value in fields.items() if name not in _SECRETS}
        if fields.get("valid", "1").lower() not in ("true", "1"):
            ping |= {"lat": "0", "lon": "0"}  # no fix
        time_name = self._time_name(fields)
        ts = self._seconds(time_name, fields[time_name]) if time_name else time.time()
        ping |= {"vehicle_id": vehicle, "ts": ts}
        if time_name and "ts" in self._wire.fields:
            ping[time_name] = ts

        if any(value and _POSITION_NAME.match(name) for name, value in fields.items()):
            if not time_name:
                self._note_dated_now()
            return records_of(self._wire, orjson.dumps(ping), vehicle)
        with suppress(UnusableError):  # it may still end a trip, or have its position where --field says
            return [record_of(self._wire, ping, vehicle)]
        return []

    def _time_name(self, fields: Mapping[str, str]) -> str | None:
        """The field that has the report's time, if any has."""
        mapped = self._wire.fields.get("ts")
        if mapped and fields.get(mapped):
            return mapped
        filled = {name.lower(): name for name, value in fields.items() if value}
        return next((filled[name] for name in _TIME_NAMES if name in filled), None)

    def _seconds(self, name: str, written: str) -> float:
        """The Unix time in a field."""
        if ":" in written[:-6]:
            written = _LOST_PLUS.sub("+", written)
        try:
            return seconds(parse_time_ms(written))
        except UnusableError as error:
            if error.reason != "ts_without_zone" or ":" not in written:
                raise SetupError(f"`{name}` cannot be read: send Unix time, or ISO 8601 with a zone.") from None
        if self._zone is None:
            raise SetupError(f"`{name}` has no time zone: send one, or give the bridge --timezone, such as UTC.")
        local = datetime.fromisoformat(written.strip().upper())
        # When clocks go back, one hour happens twice. A live report is of the one that is nearer.
        moments = [local.replace(tzinfo=self._zone, fold=fold).timestamp() for fold in (0, 1)]
        return min(moments, key=lambda moment: abs(moment - time.time()))

    def _note_dated_now(self) -> None:
        if not self._has_dated_one:
            self._has_dated_one = True
            log.warning(
                "A report has no time, so it and any like it are dated as they arrive, even if they were queued. "
                "Have the sender give `timestamp`, or name its field with --field ts=NAME"
            )


def _position(fields: Mapping[str, str]) -> Message:
    """The position in `location`, which a report may have in place of `lat` and `lon`."""
    lat, _, lon = fields.get("location", "").partition(",")
    return {"lat": lat, "lon": lon}
