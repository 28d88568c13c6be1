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


def _own(name: str) -> Parameter:
    """BOUNDFOR_HOST and the like are the dashboard's."""
    return Parameter(env_var=f"BOUNDFOR_BRIDGE_{name}", allow_config=False)


@bridge.command
def http(
    *,
    host: Annotated[str, _own("HOST")] = "127.0.0.1",
    port: Annotated[int, _own("PORT"), Parameter(validator=Number(gte=0, lte=65535))] = 5055,
    token_file: Annotated[Path | None, _own("TOKEN_FILE")] = None,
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
    """
    access = Access(name="bridge", host=host, token=token_of(token_file, "BOUNDFOR_BRIDGE_TOKEN"))
    decoder = wire.wire()
    _run(kafka, topics, lambda sink: serve(sink, decoder, access, port))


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
    filters = sorted(filter(None, {*topic, address.path.removeprefix("/")})) or ["owntracks/#"]
    if wrong := next((name for name in filters if not _FILTER.fullmatch(name)), None):
        raise BoundforError(f"{wrong!r} is no topic filter: + stands for one whole level, and # for all the rest")
    if mqtt_key and not mqtt_cert:
        raise BoundforError("--mqtt-key needs --mqtt-cert")
    tls = tls_context(mqtt_ca, mqtt_cert, mqtt_key) if address.scheme == "mqtts" or mqtt_ca or mqtt_cert else None
    digest = hashlib.sha256(repr((filters, topics.app_id, topics.pings)).encode()).hexdigest()
    subscription = Subscription(
        host=address.host or "",
        port=address.explicit_port or (8883 if tls else 1883),
        tls=tls,
        login=login_of(address, mqtt_password_file, "BOUNDFOR_MQTT_PASSWORD"),
        client_id=client_id or f"boundfor{digest[:15]}",  # every broker takes 23 letters and digits
        filters=filters,
        vehicle_level=vehicle_level,
    )
    decoder = wire.wire()
    _run(kafka, topics, lambda sink: MqttBridge(sink, decoder, subscription).run())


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
        Of the VehiclePositions feed.
    interval_s
        From one request to the next.
    key_header
        The header that the feed wants its key in, such as x-api-key or Authorization.
    key_file
        A file that holds that header's value. Or set BOUNDFOR_FEED_KEY.
    """
    url_of(url, "the feed")
    positions = Positions()
    decoder = wire.wire()
    key = (secret_of(key_file, "BOUNDFOR_FEED_KEY") or "").strip()
    if bool(key) != bool(key_header) or not re.fullmatch(r"[\w-]*", key_header or "") or not key.isprintable():
        raise BoundforError("give a header's name with --key-header, and its value in BOUNDFOR_FEED_KEY or --key-file")
    headers = {key_header: key} if key_header else {}
    _run(kafka, topics, lambda sink: poll(sink, decoder, positions, url.strip(), headers, interval_s))


def _run(kafka: KafkaOptions, topics: TopicOptions, work: Callable[[Sink], Awaitable[None]]) -> None:
    """Until Ctrl-C or SIGTERM."""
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
