"""Takes pings from an MQTT broker, which keeps each message in this bridge's session until it is acknowledged."""

import asyncio
import logging
import ssl
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from boundfor.messages.errors import BoundforError
from boundfor.stream.bridges.records import records_of
from boundfor.stream.bridges.sink import Sink
from boundfor.tracks.wire import Wire

log = logging.getLogger(__name__)

_MAX_HELD = 2000  # messages that wait for Kafka; the broker holds the rest


@dataclass(frozen=True, kw_only=True, repr=False)
class Subscription:
    host: str
    port: int
    tls: ssl.SSLContext | None
    login: tuple[str, str] | None
    client_id: str
    filters: Sequence[str]
    vehicle_level: int | None

    def vehicle_of(self, topic: str) -> str | None:
        return "".join(topic.split("/")[self.vehicle_level - 1 : self.vehicle_level]) if self.vehicle_level else topic


class MqttBridge:
    """paho calls the `_on_` methods in its own thread, which also reconnects."""

    def __init__(self, sink: Sink, wire: Wire, subscription: Subscription) -> None:
        self._sink = sink
        self._wire = wire
        self._subscription = subscription
        self._name = f"the MQTT broker at {subscription.host}:{subscription.port}"
        self._loop = asyncio.get_running_loop()
        self._room = threading.Semaphore(_MAX_HELD)
        self._arrived: asyncio.Queue[tuple[int, MQTTMessage] | BoundforError] = asyncio.Queue()
        self._connections = 0
        self._resumed = False
        client = Client(CallbackAPIVersion.VERSION2, subscription.client_id, clean_session=False, manual_ack=True)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        client.on_disconnect = self._on_disconnect
        client.reconnect_delay_set(1, 10)
        if subscription.tls:
            client.tls_set_context(subscription.tls)
        if subscription.login:
            client.username_pw_set(*subscription.login)
        self._client = client

    async def run(self) -> None:
        try:
            self._client.connect(self._subscription.host, self._subscription.port)
        except (OSError, UnicodeError) as error:
            advice = ": give its authority with --mqtt-ca" * isinstance(error, ssl.SSLCertVerificationError)
            raise BoundforError(f"cannot connect to {self._name} ({error}){advice}") from error
        self._client.loop_start()
        while True:
            batch = [await self._take(), *[await self._take() for _ in range(self._arrived.qsize())]]
            records = []
            for _, message in batch:
                # A broker repeats its retained messages at every subscription. `dup` is one that was not acknowledged.
                if not (message.retain and self._resumed and not message.dup):
                    sender = self._subscription.vehicle_of(message.topic)
                    records += records_of(self._wire, bytes(message.payload), sender)
            await self._sink.write_patiently(records)
            for connection, message in batch:
                if connection == self._connections:  # on a later one, its number may be another message's
                    self._client.ack(message.mid, message.qos)
            self._room.release(len(batch))

    async def _take(self) -> tuple[int, MQTTMessage]:
        if isinstance(item := await self._arrived.get(), BoundforError):
            raise item
        return item

    def _fail(self, why: str) -> None:
        self._client.disconnect()
        self._loop.call_soon_threadsafe(self._arrived.put_nowait, BoundforError(f"{self._name} {why}"))

    def _on_connect(self, client: Client, _: Any, flags: ConnectFlags, reason: ReasonCode, __: Any) -> None:
        if not reason.is_failure:
            self._connections = self._connections + 1
            self._resumed = flags.session_present
            client.subscribe([(name, 1) for name in self._subscription.filters])
        elif reason != "Server unavailable":
            self._fail(f"refused the bridge ({reason}): check the user in the URL, and BOUNDFOR_MQTT_PASSWORD")

    def _on_subscribe(self, _: Client, __: Any, ___: int, granted: list[ReasonCode], ____: Any) -> None:
        for name, reason in zip(self._subscription.filters, granted, strict=False):
            if reason.value != 1:
                self._fail(f"does not let this user read {name} with QoS 1 ({reason})")
                return
        log.info("Subscribed to %s on %s, for %s", ", ".join(self._subscription.filters), self._name, self._sink.topic)

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        self._room.acquire()
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._arrived.put_nowait, (self._connections, message))

    def _on_disconnect(self, _: Client, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        if self._connections and reason.is_failure:
            log.warning("Lost %s, and trying again. If this goes on, has another bridge this --client-id?", self._name)
        elif not self._connections:
            self._fail("hung up: check whether that port expects mqtts://, or a certificate from --mqtt-cert")
