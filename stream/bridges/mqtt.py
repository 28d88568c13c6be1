"""Takes pings from an MQTT broker, which keeps each message in this bridge's session until it is acknowledged."""

import asyncio
import logging
import ssl
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from boundfor.messages.errors import BoundforError
from boundfor.stream.bridges.records import Record, records_of
from boundfor.stream.bridges.sink import Sink
from boundfor.stream.bridges.topic_filters import TopicFilters
from boundfor.stream.web.throttling import ThrottledWarning
from boundfor.tracks.wire import Wire

log = logging.getLogger(__name__)

_MAX_HELD = 2000  # messages that wait for Kafka; the broker holds the rest
_AT_LEAST_ONCE = 1  # MQTT's QoS
_MAX_UNSUBSCRIBED = 1000  # filters in one round; a long queue of unwanted messages suggests many more
_ROUND_S = 10


@dataclass(frozen=True, kw_only=True, repr=False)
class Subscription:
    """Which broker to read, as whom, and which of its topics."""

    host: str
    port: int
    tls: ssl.SSLContext | None
    login: tuple[str, str] | None
    client_id: str
    filters: Sequence[str]
    vehicle_level: int | None  # the level of a topic that names the vehicle, from 1

    def vehicle_of(self, topic: str) -> str | None:
        """The vehicle that a topic names, if it has the level for that."""
        if not self.vehicle_level:
            return topic
        levels = topic.split("/")
        return levels[self.vehicle_level - 1] if self.vehicle_level <= len(levels) else None


class _Delivery(NamedTuple):
    connection: int  # counted from 1
    message: MQTTMessage


class _OldSubscriptions:
    """Ends the subscriptions that a session still has from a run with other filters.

    MQTT cannot list them, and to start the session afresh would lose the wanted messages that wait in it. So for a
    topic that the bridge did not ask for, this unsubscribes from every filter that could have brought it.
    """

    def __init__(self, client: Client, filters: TopicFilters) -> None:
        self._client = client
        self._filters = filters
        self._round_ends_at = 0.0
        self._topics: set[str] = set()  # those of this round
        self._unsubscribed: set[str] = set()  # in this round

    def end_those_matching(self, topic: str) -> None:
        if time.monotonic() > self._round_ends_at:
            self._round_ends_at = time.monotonic() + _ROUND_S
            self._topics.clear()
            self._unsubscribed.clear()
        if topic in self._topics or len(self._unsubscribed) >= _MAX_UNSUBSCRIBED:
            return
        self._topics.add(topic)
        for name in self._filters.others_matching(topic) - self._unsubscribed:
            self._unsubscribed.add(name)
            self._client.unsubscribe(name)  # one at a time, as some brokers take only a few in a request


class MqttBridge:
    """Forwards messages to Kafka, and acknowledges each once Kafka has it.

    paho calls the `_on_` methods in its own thread, which also reconnects.
    """

    def __init__(self, sink: Sink, wire: Wire, subscription: Subscription) -> None:
        self._sink = sink
        self._wire = wire
        self._subscription = subscription
        self._name = f"the MQTT broker at {subscription.host}:{subscription.port}"
        self._loop = asyncio.get_running_loop()
        self._room = threading.Semaphore(_MAX_HELD)
        self._arrived: asyncio.Queue[_Delivery | BoundforError] = asyncio.Queue()
        self._connections = 0
        self._resumed = False  # whether the broker had kept the session
        client = Client(CallbackAPIVersion.VERSION2, subscription.client_id, clean_session=False, manual_ack=True)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        client.on_disconnect = self._on_disconnect
        client.reconnect_delay_set(min_delay=1, max_delay=10)
        if subscription.tls:
            client.tls_set_context(subscription.tls)
        if subscription.login:
            client.username_pw_set(*subscription.login)
        self._client = client
        self._filters = TopicFilters(subscription.filters)
        self._old_subscriptions = _OldSubscriptions(client, self._filters)
        self._unwanted = ThrottledWarning(
            log,
            f"Dropped a message that no --topic matches, and unsubscribed from what brought it. If this goes on, "
            f"end the session {subscription.client_id} on {self._name}",
        )

    async def run(self) -> None:
        """Forwards messages until it is cancelled, or the broker refuses the bridge."""
        self._connect()
        while True:
            batch = await self._next_batch()
            records = []
            for delivery in batch:
                records += self._records_of(delivery.message)
            await self._sink.write_patiently(records)
            for connection, message in batch:
                if connection == self._connections:  # on a later one, its number may be another message's
                    self._client.ack(message.mid, message.qos)
            self._room.release(len(batch))

    def _connect(self) -> None:
        try:
            self._client.connect(self._subscription.host, self._subscription.port)
        except (OSError, UnicodeError) as error:
            is_untrusted = isinstance(error, ssl.SSLCertVerificationError)
            advice = ": give its authority with --mqtt-ca" if is_untrusted else ""
            raise BoundforError(f"cannot connect to {self._name} ({error}){advice}") from error
        self._client.loop_start()

    async def _next_batch(self) -> list[_Delivery]:
        """Waits for a message, and returns all that have arrived. Raises the failure that paho's thread reports."""
        batch: list[_Delivery] = []
        while not batch or not self._arrived.empty():
            arrived = await self._arrived.get()
            if isinstance(arrived, BoundforError):
                raise arrived
            batch.append(arrived)
        return batch

    def _records_of(self, message: MQTTMessage) -> list[Record]:
        """The record of a message, or none. What the broker sends is no proof that this run has asked for it."""
        if not self._filters.match(message.topic):
            self._old_subscriptions.end_those_matching(message.topic)
            self._unwanted.note()
            return []
        # A broker repeats its retained messages at every subscription. `dup` is one that was not acknowledged.
        if message.retain and self._resumed and not message.dup:
            return []
        return records_of(self._wire, bytes(message.payload), self._subscription.vehicle_of(message.topic))

    def _hand_over(self, arrived: _Delivery | BoundforError) -> None:
        """Passes news from paho's thread to `run`."""
        with suppress(RuntimeError):  # the loop has closed, as the bridge is stopping
            self._loop.call_soon_threadsafe(self._arrived.put_nowait, arrived)

    def _fail(self, why: str) -> None:
        self._client.disconnect()
        self._client.loop_stop()  # or paho would reconnect after a hang-up
        self._hand_over(BoundforError(f"{self._name} {why}"))

    def _on_connect(
        self, client: Client, _userdata: Any, flags: ConnectFlags, reason: ReasonCode, _properties: Any
    ) -> None:
        if not reason.is_failure:
            self._connections += 1
            self._resumed = flags.session_present
            client.subscribe([(name, _AT_LEAST_ONCE) for name in self._subscription.filters])
        elif reason != "Server unavailable":
            self._fail(f"refused the bridge ({reason}): check the user in the URL, and BOUNDFOR_MQTT_PASSWORD")

    def _on_subscribe(
        self, _client: Client, _userdata: Any, _mid: int, granted: list[ReasonCode], _properties: Any
    ) -> None:
        for name, reason in zip(self._subscription.filters, granted, strict=False):
            if reason.value != _AT_LEAST_ONCE:
                self._fail(f"does not let this user read {name} with QoS 1 ({reason})")
                return
        filters = ", ".join(self._subscription.filters)
        session = self._subscription.client_id
        log.info("Subscribed to %s on %s in the session %s, for %s", filters, self._name, session, self._sink.topic)

    def _on_message(self, _client: Client, _userdata: Any, message: MQTTMessage) -> None:
        self._room.acquire()
        self._hand_over(_Delivery(self._connections, message))

    def _on_disconnect(
        self, _client: Client, _userdata: Any, _flags: Any, reason: ReasonCode, _properties: Any
    ) -> None:
        if not self._connections:
            self._fail("hung up: check whether that port expects mqtts://, or a certificate from --mqtt-cert")
        elif reason.is_failure:
            log.warning("Lost %s, and trying again. If this goes on, has another bridge this --client-id?", self._name)
