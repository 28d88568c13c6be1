"""`boundfor bridge`"""

import hashlib
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import uvloop
from cyclopts import App, Parameter
from cyclopts.validators import Number

from boundfor.cli.logs import start_logging
from boundfor.cli.options import KafkaOptions, TopicOptions, WireOptions
from boundfor.cli.secrets import login_of, secret_of, token_of, url_of
from boundfor.messages.errors import BoundforError
from boundfor.replay.reading.state import zone_named
from boundfor.stream.bridges.gtfs_rt import poll
from boundfor.stream.bridges.http import serve
from boundfor.stream.bridges.sink import Sink
from boundfor.stream.kafka.provisioning import ensure_pings_topic
from boundfor.stream.local.processes import interrupt_on_termination
from boundfor.stream.tls import tls_context
from boundfor.stream.web.serving import Access
from boundfor.tracks.extras import needing
from boundfor.tracks.gtfs import Positions

bridge = App(name="bridge", help="Feed gps.pings from HTTP, MQTT or GTFS-Realtime.")

_FILTER = re.compile(r"((\+|[^/+#]*)/)*(\+|#|[^/+#]*)")
_MQTT_PORT = 1883
_MQTTS_PORT = 8883


def _own(name: str) -> Parameter:
    """Gives an option a variable of the bridge's own, as BOUNDFOR_HOST and the like are the dashboard's."""
    return Parameter(env_var=f"BOUNDFOR_BRIDGE_{name}", allow_config=False)


@bridge.command
def http(
    *,
    host: Annotated[str, _own("HOST")] = "127.0.0.1",
    port: Annotated[int, _own("PORT"), Parameter(validator=Number(gte=0, lte=65535))] = 5055,
    token_file: Annotated[Path | None, _own("TOKEN_FILE")] = None,
    timezone: Annotated[str | None, _own("TIMEZONE")] = None,
    wire: WireOptions = WireOptions(),
    kafka: KafkaOptions = KafkaOptions(),
    topics: TopicOptions = TopicOptions(),
) -> None:
    """Take pings over HTTP: as JSON, or from OwnTracks or Traccar's phone client.

    Parameters
    ----------
    host
        Where to listen. Any address but loopback needs a token.
    port
        0 takes any that is free.
    token_file
        Holds the password that senders must give, and is made if it is missing. Or set BOUNDFOR_BRIDGE_TOKEN.
    timezone
        The zone of OsmAnd reports whose times name none, such as Europe/Lisbon.
    """
    access = Access(name="bridge", host=host, token=token_of(token_file, "BOUNDFOR_BRIDGE_TOKEN"))
    decoder = wire.wire()
    zone = zone_named(timezone) if timezone else None
    _run(kafka, topics, lambda sink: serve(sink, decoder, access, port, zone))


@bridge.command
def mqtt(
    url: str,
    *,
    topic: Annotated[tuple[str, ...], _own("TOPIC")] = (),
    vehicle_level: Annotated[int | None, Parameter(validator=Number(gte=1))] = None,
    client_id: str | None = None,
    mqtt_password_file: Path | None = None,
    mqtt_ca: Path | None = None,
    mqtt_cert: Path | None = None,
    mqtt_key: Path | None = None,
    wire: WireOptions = WireOptions(),
    kafka: KafkaOptions = KafkaOptions(),
    topics: TopicOptions = TopicOptions(),
) -> None:
    """Take pings from an MQTT broker.

    Parameters
    ----------
    url
        mqtt://HOST:PORT, or mqtts:// for TLS. To log in, mqtts://USER@HOST.
    topic
        A topic filter, such as fleet/+/gps. Repeat it for each. By default the URL's path, or else owntracks/#.
    vehicle_level
        For messages that name no vehicle: the level of the topic that does, from 1. By default, the whole topic.
    client_id
        Names the session that the broker keeps. By default it is made from the filters, --app-id and --pings-topic.
    mqtt_password_file
        A file that holds the user's password. Or set BOUNDFOR_MQTT_PASSWORD.
    mqtt_ca
        The authority to trust (PEM), in place of the system's.
    mqtt_cert
        A client certificate (PEM), for mutual TLS.
    mqtt_key
        Its key, if that is a file of its own.
    """
    with needing("mqtt", "the MQTT bridge"):
        from boundfor.stream.bridges.mqtt import MqttBridge, Subscription

    address = url_of(url.replace("#", "%23"), "the MQTT broker", ("mqtts", "mqtt"))
    filters = _filters([*topic, address.path.removeprefix("/")])
    if mqtt_key and not mqtt_cert:
        raise BoundforError("--mqtt-key needs --mqtt-cert")
    uses_tls = address.scheme == "mqtts" or mqtt_ca or mqtt_cert
    tls = tls_context(mqtt_ca, mqtt_cert, mqtt_key) if uses_tls else None
    subscription = Subscription(
        host=address.host or "",
        port=address.explicit_port or (_MQTTS_PORT if tls else _MQTT_PORT),
        tls=tls,
        login=login_of(address, mqtt_password_file, "BOUNDFOR_MQTT_PASSWORD"),
        client_id=client_id or _client_id(filters, topics),
        filters=filters,
        vehicle_level=vehicle_level,
    )
    decoder = wire.wire()
    _run(kafka, topics, lambda sink: MqttBridge(sink, decoder, subscription).run())


def _filters(given: list[str]) -> list[str]:
    """The distinct topic filters in order, or else OwnTracks'."""
    filters = sorted({name for name in given if name})
    for name in filters:
        if not _FILTER.fullmatch(name):
            raise BoundforError(f"{name!r} is no topic filter: + stands for one whole level, and # for all the rest")
    return filters or ["owntracks/#"]


def _client_id(filters: list[str], topics: TopicOptions) -> str:
    digest = hashlib.sha256(repr((filters, topics.app_id, topics.pings)).encode()).hexdigest()
    return f"boundfor{digest[:15]}"  # every broker takes 23 letters and digits


@bridge.command
def gtfs_rt(
    url: str,
    *,
    interval_s: Annotated[float, Parameter(validator=Number(gt=0))] = 15,
    key_header: str | None = None,
    key_file: Path | None = None,
    wire: WireOptions = WireOptions(),
    kafka: KafkaOptions = KafkaOptions(),
    topics: TopicOptions = TopicOptions(),
) -> None:
    """Poll a GTFS-Realtime feed, and send its new vehicle positions.

    Parameters
    ----------
    url
        The VehiclePositions feed's address.
    interval_s
        The time between requests.
    key_header
        The header that the feed wants its key in, such as x-api-key or Authorization.
    key_file
        A file that holds that header's value. Or set BOUNDFOR_FEED_KEY.
    """
    url_of(url, "the feed")
    positions = Positions()
    decoder = wire.wire()
    headers = _key_headers(key_header, key_file)
    _run(kafka, topics, lambda sink: poll(sink, decoder, positions, url.strip(), headers, interval_s))


def _key_headers(header: str | None, key_file: Path | None) -> dict[str, str]:
    """The header that carries a feed's key, if it has one."""
    key = (secret_of(key_file, "BOUNDFOR_FEED_KEY") or "").strip()
    if not header and not key:
        return {}
    has_key = key and key.isprintable()
    if not (header and re.fullmatch(r"[\w-]+", header) and has_key):
        raise BoundforError("give a header's name with --key-header, and its value in BOUNDFOR_FEED_KEY or --key-file")
    return {header: key}


def _run(kafka: KafkaOptions, topics: TopicOptions, work: Callable[[Sink], Awaitable[None]]) -> None:
    """Runs a bridge's work with a sink for its pings, until Ctrl-C or SIGTERM."""
    client = kafka.client()
    names = topics.topics()

    async def run() -> None:
        await ensure_pings_topic(client, names)
        start_logging(as_json=False)
        sink = Sink(client, names.pings)
        try:
            await work(sink)
        finally:
            await sink.close()

    interrupt_on_termination()
    with suppress(KeyboardInterrupt):
        uvloop.run(run())
