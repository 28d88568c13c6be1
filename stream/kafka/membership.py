"""Joining an app's consumer group: who gets which partitions, and who may join at all.

Kafka admits a member only if it names the same assignment strategy as the others. Ours is named after the app's terms:
the topics, tasks and trip settings that its workers must share. So a worker with other terms cannot join, or even start
a rebalance, and it can read what they are from the group.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any

import orjson
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from aiokafka.errors import KafkaError
from msgspec import DecodeError, Struct, json

from boundfor.messages.errors import BoundforError
from boundfor.models.tasks import TASKS
from boundfor.stream.kafka.connection import Client, connected
from boundfor.stream.kafka.topics import DEFAULT_TOPICS, Route, Topics
from boundfor.tracks.alerts import Alerts
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire

_PREFIX = "boundfor "
_SETTLING_S = 2
_OF_A_PROCESS = ("max_open_trips", "max_state_mb")  # these may differ from one worker to the next


class Terms(Struct, frozen=True):
    options: dict[str, str]  # those that are not at their defaults, so that a release may add one
    writes: list[str]  # outputs in which two apps' messages could not be told apart

    def strategy(self) -> str:
        return (
            _PREFIX
            + orjson.dumps({"options": self.options, "writes": self.writes}, option=orjson.OPT_SORT_KEYS).decode()
        )


def terms_of(
    topics: Topics,
    tasks: Sequence[str],
    wire: Wire,
    rules: Rules,
    keeping: Keeping = Keeping(),
    alerts: Alerts = Alerts(),
) -> Terms:
    routes = {TASKS[task].input: topics.route(TASKS[task].input) for task in tasks}
    outputs = [TASKS[task].output for task in tasks] + (["trips"] if "pings" in routes else [])
    kinds = {*routes, *outputs, "rejects", "status", *(["inbound", "events"] if "destination" in tasks else [])}
    options = {
        f"--{kind}-topic": getattr(topics, kind) for kind in kinds if getattr(topics, kind) != DEFAULT_TOPICS[kind]
    }
    if keeping.history_days != Keeping.history_days:
        options["--history-days"] = str(keeping.history_days)
    if "pings" in routes:
        options |= {f"--{name}": str(value) for name, value in vars(alerts).items() if value != getattr(Alerts, name)}
        options["--no-shared-memory"] = "set" if keeping.no_shared_memory else ""
        shared = (setting for setting in fields(Rules) if setting.name not in _OF_A_PROCESS)
        options |= {f"--{s.name}": str(getattr(rules, s.name)) for s in shared if getattr(rules, s.name) != s.default}
        options |= {"--trip-when": wire.trip_when, "--field": " ".join(sorted(map("=".join, wire.fields.items())))}
        options["--schema-registry"] = "set" if wire.unframe else ""
    options = {name.replace("_", "-"): value for name, value in options.items() if value}
    writes = [getattr(topics, kind) for kind in (*outputs, *(["events"] if "destination" in tasks else []))]
    writes += [f"{topics.rejects} for {route.input}" for route in routes.values()]  # a reject names its input
    return Terms(options | {"the set of tasks": "+".join(sorted(tasks))}, sorted(writes))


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
        deadline = time.monotonic() + session_timeout_s + 3
        while clash := _clash(app_id, terms, await _strategies(admin)):
            if time.monotonic() > deadline:
                raise BoundforError(clash)
            await asyncio.sleep(1)


async def has_strangers(client: Client, app_id: str) -> bool:
    """Whether the group is in use by consumers that state no terms, as workers with state of format 1 do not."""
    async with connected(AIOKafkaAdminClient(**client), client) as admin:
        return not (await _strategies(admin, app_id)).get(app_id, _PREFIX).startswith(_PREFIX)


async def _strategies(admin: Any, only: str | None = None) -> dict[str, str]:
    """Of each group that has members, as far as this user may see."""
    strategies: dict[str, str] = {}
    for broker in (await admin.describe_cluster())["brokers"]:
        with suppress(KafkaError):  # one that is away: Kafka still refuses a worker with other terms
            listed = await admin.list_consumer_groups([broker["node_id"]])
            for name in (name for name, kind, *_ in listed if kind == "consumer" and only in (None, name)):
                if strategy := await _strategy(admin, name, broker["node_id"]):
                    strategies[name] = strategy
    return strategies


async def _strategy(admin: Any, name: str, coordinator: int) -> str:
    """Of one group at a time, as aiokafka misreads an answer about several."""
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
    for name, strategy in sorted(strategies.items(), key=lambda group: group[0] != app_id):
        try:
            theirs = json.decode(strategy.removeprefix(_PREFIX), type=Terms)
        except DecodeError:
            continue
        if name == app_id and theirs != ours:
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
        if name != app_id and (shared := sorted({*ours.writes} & {*theirs.writes})):
            return (
                f"app {name} is already writing to {', '.join(shared)}, where consumers could not tell its messages "
                f"from this app's: give this worker --app-id {name} to join it, or output topics of its own"
            )
    return None
