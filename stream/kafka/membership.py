"""Joining an app's consumer group: who gets which partitions, and who may join at all.

Kafka admits a member only if it names the same assignment strategy as the others. Ours is named after the app's terms:
the topics, tasks, trip settings and stored formats that its workers must share. So a worker with other terms cannot
join, or even start a rebalance, and it can read what they are from the group.
"""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import fields
from enum import Enum, auto
from typing import Any

import orjson
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from aiokafka.errors import KafkaError
from msgspec import DecodeError, Struct, json

from boundfor.engine.stored.head import Formats
from boundfor.engine.stored.migrations import RIDER_FORMATS, TRIP_FORMATS
from boundfor.messages.errors import BoundforError
from boundfor.models.tasks import TASKS
from boundfor.stream.kafka.aiokafka_hooks import Reader
from boundfor.stream.kafka.connection import Client, connected
from boundfor.stream.kafka.topics import DEFAULT_TOPICS, Route, Topics
from boundfor.tracks.alerts import Alerts
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire

LEAVING_S = 3  # past its session timeout, by when a killed worker has left its group
_PREFIX = "boundfor "
_UPGRADE_PREFIX = f"{_PREFIX}upgrade "
_SETTLING_S = 2
_JOINING_S = 60
_NEVER_MS = 2**31 - 1
_OF_A_PROCESS = ("max_open_trips", "max_state_mb")  # these may differ from one worker to the next
_FORMATS_OPTION = "the format of stored state"
_FORMATS = {"pings": TRIP_FORMATS, "taps": RIDER_FORMATS}  # by input
_DEFAULT_FORMATS = {"pings": Formats(2, 2, 1), "taps": Formats(2, 1, 1)}  # those of the first release with terms


class Occupant(Enum):
    """Who is in an app's group."""

    NOBODY = auto()
    WORKERS = auto()
    UPGRADE = auto()  # one worker, which is migrating the state


class Terms(Struct, frozen=True):
    """What the workers of one app must agree on."""

    options: dict[str, str]  # those that are not at their defaults, so that a release may add one
    writes: list[str]  # outputs in which two apps' messages could not be told apart

    def strategy(self) -> str:
        terms = {"options": self.options, "writes": self.writes}
        return _PREFIX + orjson.dumps(terms, option=orjson.OPT_SORT_KEYS).decode()


def terms_of(
    topics: Topics,
    tasks: Sequence[str],
    wire: Wire,
    rules: Rules,
    keeping: Keeping = Keeping(),
    alerts: Alerts = Alerts(),
    *,
    has_sites: bool = False,
) -> Terms:
    routes = {TASKS[task].input: topics.route(TASKS[task].input) for task in tasks}
    outputs = [TASKS[task].output for task in tasks]  # the kinds whose messages do not name their app
    reports = ["rejects", "status"]
    options = {"the set of tasks": "+".join(sorted(tasks)), _FORMATS_OPTION: _later_formats(sorted(routes))}
    if "pings" in routes:
        outputs.append("trips")
        options |= _ping_options(wire, rules, keeping, alerts)
        options["--sites"] = "set" if has_sites else ""
    if "destination" in tasks:
        outputs.append("events")
        reports += ["inbound", "stops"]
    if keeping.history_days != Keeping.history_days:
        options["--history-days"] = str(keeping.history_days)
    for kind in (*routes, *outputs, *reports):
        if getattr(topics, kind) != DEFAULT_TOPICS[kind]:
            options[f"--{kind}-topic"] = getattr(topics, kind)
    writes = [getattr(topics, kind) for kind in outputs]
    writes += [f"{topics.rejects} for {route.input}" for route in routes.values()]  # a reject names its input
    return Terms({name.replace("_", "-"): value for name, value in options.items() if value}, sorted(writes))


def _ping_options(wire: Wire, rules: Rules, keeping: Keeping, alerts: Alerts) -> dict[str, str]:
    """The options that bear on pings. Those at their defaults are empty, or left out."""
    options = {
        "--no-shared-memory": "set" if keeping.no_shared_memory else "",
        "--trip-when": wire.trip_when or "",
        "--field": " ".join(sorted(map("=".join, wire.fields.items()))),
        "--schema-registry": "set" if wire.unframe else "",
    }
    for name, value in vars(alerts).items():
        if value != getattr(Alerts, name):
            options[f"--{name}"] = str(value)
    for setting in fields(Rules):
        value = getattr(rules, setting.name)
        if setting.name not in _OF_A_PROCESS and value != setting.default:
            options[f"--{setting.name}"] = str(value)
    return options


def _later_formats(inputs: Sequence[str]) -> str:
    """Names the stored formats, so that workers that could not read each other's state never run together."""
    later = [name for name in inputs if _FORMATS[name] != _DEFAULT_FORMATS[name]]
    return ", ".join(f"{name} {'.'.join(map(str, _FORMATS[name]))}" for name in later)


def assignor_of(terms: Terms, routes: Sequence[Route]) -> type:
    """Shares out the homes as Kafka's range strategy would. Partition n of an input goes with home n modulo homes."""

    class Assignor(RangePartitionAssignor):  # type: ignore[misc]
        name = terms.strategy()

        @classmethod
        def assign(cls, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
            assignments = {}
            for member, ranges in super().assign(cluster, members).items():
                numbers = dict(ranges.assignment)
                for route in routes:
                    homes = cluster.partitions_for_topic(route.rekeyed)
                    own = numbers.get(route.rekeyed, [])
                    sources = sorted(cluster.partitions_for_topic(route.input) or ())
                    numbers[route.input] = [number for number in sources if own and number % len(homes) in own]
                assignments[member] = ConsumerProtocolMemberAssignment(cls.version, sorted(numbers.items()), b"")
            return assignments

    return Assignor


async def check_terms(client: Client, app_id: str, terms: Terms, session_timeout_s: float) -> None:
    """Raises if running workers stand in the way. It waits first, as killed ones stay in their group for a while."""
    async with connected(AIOKafkaAdminClient(**client), client) as admin:
        deadline = time.monotonic() + session_timeout_s + LEAVING_S
        while True:
            clash = _clash(app_id, terms, await _strategies(admin))
            if not clash:
                return
            if time.monotonic() > deadline:
                raise BoundforError(clash)
            await asyncio.sleep(1)


async def occupant_of(client: Client, app_id: str) -> Occupant:
    async with connected(AIOKafkaAdminClient(**client), client) as admin:
        strategies = await _strategies(admin, only=app_id)
    if app_id not in strategies:
        return Occupant.NOBODY
    return Occupant.UPGRADE if strategies[app_id].startswith(_UPGRADE_PREFIX) else Occupant.WORKERS


async def running_terms(client: Client, app_id: str) -> Terms | None:
    """The terms of an app's workers, if any are running."""
    async with connected(AIOKafkaAdminClient(**client), client) as admin:
        strategies = await _strategies(admin, only=app_id)
    return _terms_in(strategies.get(app_id, ""))


@asynccontextmanager
async def holding_group(client: Client, app_id: str, topic: str, session_timeout_s: float) -> AsyncIterator[None]:
    """Keeps everyone else out of an app's group, by joining it with a strategy that no one else names.

    Raises InconsistentGroupProtocolError if the group has a member. `topic` is any that the app may read.
    """

    class Alone(RangePartitionAssignor):  # type: ignore[misc]
        name = _UPGRADE_PREFIX + uuid.uuid4().hex

        @classmethod
        def assign(cls, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
            return {member: ConsumerProtocolMemberAssignment(cls.version, [], b"") for member in members}

    member = Reader(
        client,
        group_id=app_id,
        partition_assignment_strategy=[Alone],
        enable_auto_commit=False,
        session_timeout_ms=round(session_timeout_s * 1000),
        heartbeat_interval_ms=1000,
        max_poll_interval_ms=_NEVER_MS,
    )
    member.subscribe([topic])
    try:
        await asyncio.wait_for(member.start(), _JOINING_S)
        yield
    finally:
        await member.stop()


async def _strategies(admin: Any, only: str | None = None) -> dict[str, str]:
    """The strategy of each group that has members, as far as this user may see."""
    strategies: dict[str, str] = {}
    for broker in (await admin.describe_cluster())["brokers"]:
        with suppress(KafkaError):  # one that is away: Kafka still refuses a worker with other terms
            listed = await admin.list_consumer_groups([broker["node_id"]])
            names = [name for name, kind, *_ in listed if kind == "consumer" and only in (None, name)]
            for name in names:
                strategies[name] = await _strategy(admin, name, broker["node_id"])
    return {name: strategy for name, strategy in strategies.items() if strategy}


async def _strategy(admin: Any, name: str, coordinator: int) -> str:
    """One group's strategy, or "" if it has no members. aiokafka would misread an answer about several groups."""
    deadline = time.monotonic() + _SETTLING_S
    while True:
        (answer,) = await admin.describe_consumer_groups([name], coordinator)
        code, _, _, _, strategy, members = answer.groups[0]
        if code or not members:
            return ""
        if strategy or time.monotonic() > deadline:  # a group names none while it rebalances
            return str(strategy)
        await asyncio.sleep(0.2)


def _clash(app_id: str, ours: Terms, strategies: Mapping[str, str]) -> str | None:
    """Why a worker may not start beside the groups that have these strategies, if it may not."""
    clash = _clash_within_app(app_id, ours, strategies[app_id]) if app_id in strategies else None
    if clash:
        return clash
    for name, strategy in strategies.items():
        theirs = _terms_in(strategy)
        if name == app_id or theirs is None:
            continue
        shared = sorted(set(ours.writes) & set(theirs.writes))
        if shared:
            return (
                f"app {name} is already writing to {', '.join(shared)}, where consumers could not tell its messages "
                f"from this app's: give this worker --app-id {name} to join it, or output topics of its own"
            )
    return None


def _clash_within_app(app_id: str, ours: Terms, strategy: str) -> str | None:
    if strategy.startswith(_UPGRADE_PREFIX):
        return None  # the worker waits for that to end
    theirs = _terms_in(strategy)
    if theirs is None or theirs.options.get(_FORMATS_OPTION) != ours.options.get(_FORMATS_OPTION):
        return (
            f"group {app_id} is in use by workers of another release, which store their state differently, or by "
            f"other consumers: stop all of them first"
        )
    if theirs == ours:
        return None
    differences = "; ".join(
        f"{option} is {theirs.options.get(option, 'the default')} there and "
        f"{ours.options.get(option, 'the default')} here"
        for option in sorted(ours.options | theirs.options)
        if ours.options.get(option) != theirs.options.get(option)
    )
    return (
        f"the running workers of app {app_id} have other settings: {differences}. Give this worker theirs, or "
        f"an --app-id and topics of its own. To change the app's settings, stop all its workers first"
    )


def _terms_in(strategy: str) -> Terms | None:
    try:
        return json.decode(strategy.removeprefix(_PREFIX), type=Terms)
    except DecodeError:
        return None
