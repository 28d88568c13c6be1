"""Takes pings over HTTP: our JSON, OwnTracks' HTTP mode, and the OsmAnd protocol of Traccar's client."""

import asyncio
import codecs
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import tzinfo
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qsl

import orjson
from aiohttp import web

from boundfor.messages.errors import UnusableError
from boundfor.stream.bridges.osmand import OsmAnd, SetupError
from boundfor.stream.bridges.records import Record, record_of, records_of
from boundfor.stream.bridges.sink import PATIENCE_S, Sink
from boundfor.stream.web.bodies import inflated, is_compressed, read_body
from boundfor.stream.web.serving import Access, listening
from boundfor.stream.web.throttling import ThrottledWarning
from boundfor.tracks.escaping import escape_bad_bytes
from boundfor.tracks.wire import Wire, is_traccar_client

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 1 << 20
MAX_PINGS = 10_000
# Pings that wait for Kafka take many times the memory of their body, so only a few large bodies are decoded at once.
_LARGE_BODY_BYTES = 16 << 10
_LARGE_BODIES_AT_ONCE = 8
_RETRY_AFTER_S = 5


class _Upload(NamedTuple):
    """What one request holds."""

    records: list[Record]
    answer: web.Response  # to give once Kafka has the records


class _Receiver:
    """Answers each request once Kafka has its pings."""

    def __init__(self, sink: Sink, wire: Wire, access: Access, zone: tzinfo | None) -> None:
        self._sink = sink
        self._wire = wire
        self._osmand = OsmAnd(wire, zone)
        self._access = access
        self._large_bodies = asyncio.Semaphore(_LARGE_BODIES_AT_ONCE)
        self._too_busy = ThrottledWarning(log, f"The bridge answered 503 to a large body that waited {PATIENCE_S} s")
        self._refusals: dict[str, ThrottledWarning] = {}  # by their text

    async def take(self, request: web.Request) -> web.Response:
        try:
            self._admit(request)
            body = await read_body(request, MAX_BODY_BYTES)
        except (web.HTTPUnauthorized, web.HTTPForbidden, web.HTTPBadRequest) as refusal:
            if not _is_owntracks(request):
                raise
            return self._put_off(refusal)
        if len(body) <= _LARGE_BODY_BYTES and not is_compressed(request):
            return await self._forward(request, body)
        async with self._turn_for_large_body():
            return await self._forward(request, body)

    def _admit(self, request: web.Request) -> None:
        """Raises unless the request may send pings.

        A page can have a browser send a GET with no Origin, as for an image. It cannot hide that it is a browser, and
        it does not know the token. Nor is a browser ever asked for that, or it would send it for any page.
        """
        tokens = _tokens_in_address(request)
        from_browser = "Referer" in request.headers or request.headers.get("User-Agent", "").startswith("Mozilla/")
        may_be_page = from_browser and request.method == "GET" and not self._access.has_token(request, tokens)
        if may_be_page or request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            advice = "A tracker that calls itself a browser needs the bridge's token: see --token-file."
            raise web.HTTPForbidden(text=f"Web pages may not send pings. {advice}")
        self._access.admit(request, tokens)

    def _put_off(self, refusal: web.HTTPException) -> web.Response:
        """A refusal as 503, for OwnTracks: on iOS it deletes the message after any status from 400 to 499."""
        self._note_refusal(f"OwnTracks got 503 in place of {refusal.status}, and keeps its messages. {refusal.text}")
        headers = {"Retry-After": str(_RETRY_AFTER_S)}
        answer = web.Response(status=HTTPStatus.SERVICE_UNAVAILABLE, headers=headers, text=refusal.text)
        answer.force_close()
        return answer

    def _note_refusal(self, text: str) -> None:
        if text not in self._refusals:
            self._refusals[text] = ThrottledWarning(log, text)
        self._refusals[text].note()

    async def _forward(self, request: web.Request, body: bytes) -> web.Response:
        plain = inflated(request, body, MAX_BODY_BYTES)
        try:
            upload = self._read(request, plain.removeprefix(codecs.BOM_UTF8).strip())
        except SetupError as error:
            self._note_refusal(f"An OsmAnd report got 400. {error}")
            raise web.HTTPBadRequest(text=str(error)) from None
        if not await self._sink.write(upload.records):
            raise _try_again("Kafka is not answering")
        return upload.answer

    def _read(self, request: web.Request, body: bytes) -> _Upload:
        """Reads a request in whichever of the three protocols it uses.

        A phone that repeats a refused message holds back all later ones. So it is not refused one bad position.
        """
        query = _query(request)
        phone = _owntracks_topic(request, query)
        if not body.startswith((b"{", b"[")):
            fields = query | dict(_form_fields(body.decode(errors="surrogateescape"), keep_blank=False))
            vehicle = fields.get("id") or fields.get("deviceid")
            if vehicle:
                return _Upload(self._osmand.records_of(vehicle, fields), web.Response())
            may_be_owntracks = bool(phone) or request.content_type == "application/json"
            if not body and request.method == "POST" and may_be_owntracks:  # it sends this when a friend is deleted
                return _Upload([], _phone_answer())
        try:
            sent = orjson.loads(body)
        except orjson.JSONDecodeError as error:
            raise web.HTTPBadRequest(text=f"Send pings as JSON ({error}), or give id, lat and lon.") from None
        if _is_from_phone(sent):
            return _Upload(records_of(self._wire, body, phone), _phone_answer())
        if _is_heartbeat(sent) and not self._wire.fields.keys() & {"lat", "lon"}:
            return _Upload([], _phone_answer())
        return _read_pings(self._wire, sent if type(sent) is list else [sent], phone)

    @asynccontextmanager
    async def _turn_for_large_body(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(PATIENCE_S):
                await self._large_bodies.acquire()
        except TimeoutError:
            self._too_busy.note()
            raise _try_again("The bridge is busy") from None
        try:
            yield
        finally:
            self._large_bodies.release()


async def serve(sink: Sink, wire: Wire, access: Access, port: int, zone: tzinfo | None = None) -> None:
    """Takes pings at any path, until it is cancelled. `zone` is that of OsmAnd's times which name none."""
    take = _Receiver(sink, wire, access, zone).take
    app = web.Application()
    app.add_routes([web.post("/{path:.*}", take), web.get("/{path:.*}", take, allow_head=False)])
    async with listening(app, access, port):
        await asyncio.Event().wait()


def _try_again(cause: str) -> web.HTTPException:
    return web.HTTPServiceUnavailable(headers={"Retry-After": str(_RETRY_AFTER_S)}, text=f"{cause}: try again.")


def _tokens_in_address(request: web.Request) -> list[str]:
    """What may be the token: `token` in the query, the path, or the path's last part if a proxy has put it lower."""
    path = request.path.removeprefix("/")
    last_part = request.rel_url.name or request.rel_url.parent.name
    return [request.query.get("token", ""), path, last_part]


def _is_owntracks(request: web.Request) -> bool:
    """Whether the request's head shows that it is OwnTracks'. On iOS it always names a user and a device."""
    names_itself = request.headers.get("User-Agent", "").lower().startswith("owntracks")
    return names_itself or _owntracks_topic(request, _query(request)) is not None


def _is_from_phone(sent: object) -> bool:
    """Whether this JSON is OwnTracks' or that of Traccar's client."""
    if type(sent) is not dict or "vehicle_id" in sent:
        return False
    return "_type" in sent or is_traccar_client(sent)


def _is_heartbeat(sent: object) -> bool:
    """Whether this is the JSON of Traccar's client, with a time and no position."""
    match sent:
        case {"device_id": _, "location": {"timestamp": _, **rest}, **others}:
            return not others and not rest.get("coords") and not rest.keys() & {"lat", "latitude"}
    return False


def _phone_answer() -> web.Response:
    """OwnTracks expects a list of commands."""
    return web.json_response([])


def _read_pings(wire: Wire, messages: list[object], sender: str | None) -> _Upload:
    """Reads our own JSON. The answer says which pings were rejected, and why."""
    if len(messages) > MAX_PINGS:
        raise web.HTTPRequestEntityTooLarge(MAX_PINGS, len(messages), text=f"Send at most {MAX_PINGS} pings at once.")
    records = []
    rejected = []
    for index, message in enumerate(messages):
        try:
            records.append(record_of(wire, message, sender))
        except UnusableError as error:
            rejected.append({"index": index, "reason": error.reason})
    status = HTTPStatus.BAD_REQUEST if rejected and not records else HTTPStatus.OK
    return _Upload(records, web.json_response({"accepted": len(records), "rejected": rejected}, status=status))


def _form_fields(form: str, *, keep_blank: bool) -> list[tuple[str, str]]:
    """The names and values in a query or a form. Two that differ only in bytes that are not UTF-8 stay different."""
    fields = parse_qsl(form, keep_blank_values=keep_blank, errors="surrogateescape")
    return [(escape_bad_bytes(name), escape_bad_bytes(value)) for name, value in fields]


def _query(request: web.Request) -> dict[str, str]:
    """The first value of each name in the query."""
    query: dict[str, str] = {}
    for name, value in _form_fields(request.rel_url.raw_query_string, keep_blank=True):
        query.setdefault(name, value)
    return query


def _owntracks_topic(request: web.Request, query: dict[str, str]) -> str | None:
    """What the phone would be called over MQTT. Older apps leave that out of their messages."""
    user = escape_bad_bytes(request.headers.get("X-Limit-U", "")) or query.get("u")
    device = escape_bad_bytes(request.headers.get("X-Limit-D", "")) or query.get("d")
    if not user and not device:
        return None
    return f"owntracks/{user or 'user'}/{device or 'device'}"
