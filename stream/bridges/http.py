"""Takes pings over HTTP: our JSON, OwnTracks' HTTP mode, and the OsmAnd protocol of Traccar's client."""

import asyncio
import codecs
import time
from urllib.parse import parse_qsl

import orjson
from aiohttp import web

from boundfor.messages.errors import UnusableError
from boundfor.stream.bridges.records import Record, record_of, records_of
from boundfor.stream.bridges.sink import Sink
from boundfor.stream.web.serving import Access, listening
from boundfor.tracks.wire import Wire, is_traccar_client

MAX_BODY_BYTES = 1 << 20
MAX_PINGS = 10_000
_SECRETS = ("token", "notificationToken")


async def serve(sink: Sink, wire: Wire, access: Access, port: int) -> None:
    async def take(request: web.Request) -> web.Response:
        _refuse_web_pages(request)
        access.admit(request, request.query.get("token"))
        records, answer = _read(wire, request, (await request.read()).removeprefix(codecs.BOM_UTF8).strip())
        if not await sink.write(records):
            raise web.HTTPServiceUnavailable(headers={"Retry-After": "5"}, text="Kafka is not answering: try again.")
        return answer

    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.add_routes([web.post("/{path:.*}", take), web.get("/{path:.*}", take, allow_head=False)])
    async with listening(app, access, port):
        await asyncio.Event().wait()


def _refuse_web_pages(request: web.Request) -> None:
    """A page can have a browser send a GET with no Origin, as for an image, but cannot hide that it is a browser."""
    from_browser = "Referer" in request.headers or request.headers.get("User-Agent", "").startswith("Mozilla/")
    from_other_site = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if from_other_site or (from_browser and request.method == "GET"):
        raise web.HTTPForbidden(text="Web pages may not send pings.")


def _read(wire: Wire, request: web.Request, body: bytes) -> tuple[list[Record], web.Response]:
    """The records, and the answer to give once Kafka has them.

    A phone repeats a message until it is answered with 200, and holds back all later ones. So it is never refused one.
    """
    phone = _owntracks_topic(request)
    noted = web.json_response([])
    if not body.startswith((b"{", b"[")):
        fields = {**request.query, **dict(parse_qsl(body.decode(errors="replace")))}
        if vehicle := fields.get("id") or fields.get("deviceid"):
            return records_of(wire, _from_osmand(vehicle, fields), vehicle), web.Response()
        if not body and request.method == "POST" and (phone or request.content_type == "application/json"):
            return [], noted  # OwnTracks, when a friend is deleted
    try:
        sent = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise web.HTTPBadRequest(text=f"Send pings as JSON ({error}), or give id, lat and lon.") from None
    if type(sent) is dict and "vehicle_id" not in sent and ("_type" in sent or is_traccar_client(sent)):
        return records_of(wire, body, phone), noted
    messages = sent if type(sent) is list else [sent]
    if len(messages) > MAX_PINGS:
        raise web.HTTPRequestEntityTooLarge(MAX_PINGS, len(messages), text=f"Send at most {MAX_PINGS} pings at once.")
    records = []
    rejected = []
    for index, message in enumerate(messages):
        try:
            records.append(record_of(wire, message, phone))
        except UnusableError as error:
            rejected.append({"index": index, "reason": error.reason})
    status = 400 if rejected and not records else 200
    return records, web.json_response({"accepted": len(records), "rejected": rejected}, status=status)


def _owntracks_topic(request: web.Request) -> str | None:
    """What the phone would be called over MQTT. Older apps leave that out of their messages."""
    user, device = (request.headers.get(f"X-Limit-{name}") or request.query.get(name) for name in "ud")
    return f"owntracks/{user or 'user'}/{device or 'device'}" if user or device else None


def _from_osmand(vehicle: str, fields: dict[str, str]) -> bytes:
    lat, _, lon = fields.get("location", "").partition(",")
    ping = {"lat": lat, "lon": lon} | {name: value for name, value in fields.items() if name not in _SECRETS}
    if fields.get("valid", "1").lower() not in ("true", "1"):
        ping |= {"lat": "0", "lon": "0"}  # no fix
    ping |= {"vehicle_id": vehicle, "ts": fields.get("timestamp") or str(time.time())}
    return orjson.dumps(ping)
