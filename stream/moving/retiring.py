"""Deletes what an app keeps in Kafka for itself: its consumer group and its internal topics."""

from typing import Any

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.client import CoordinationType
from aiokafka.errors import GroupIdNotFound, KafkaError, NonEmptyGroup, UnknownTopicOrPartitionError, for_code
from aiokafka.protocol.admin import DeleteGroupsRequest

from boundfor.messages.errors import BoundforError
from boundfor.stream.kafka.connection import Client, connected
from boundfor.stream.kafka.provisioning import topic_setting
from boundfor.stream.kafka.topics import DEFAULT_TOPICS, Topics
from boundfor.stream.moving.reading import requesting


async def retire_app(client: Client, topics: Topics, *, with_riders: bool) -> list[str]:
    """Returns the topics that it has deleted. Stopped at any step, it can be run again."""
    try:
        async with connected(AIOKafkaAdminClient(**client), client) as admin:
            names = await _internal_topics(admin, topics)
            riders = topics.route("taps").changelog
            if riders in names and not with_riders:
                raise BoundforError(
                    f"{riders} holds riders' histories, which no export has, so nothing was deleted. Give "
                    f"--with-riders to delete those too"
                )
            await _delete_group(client, topics.app_id)
            for name in names:
                await _delete_topic(admin, name)
    except (KafkaError, TimeoutError) as error:
        raise BoundforError(f"Kafka did not confirm a deletion ({error!r}): repeat the command") from error
    return names


async def _internal_topics(admin: Any, topics: Topics) -> list[str]:
    """Those that exist, in the order in which to delete them.

    A name alone may be chance, as with an input called fleet-memory. So a topic counts only if it has the policy that
    the app gives it, and only beside one of the app's changelogs, which therefore go last. An app whose changelog was
    deleted by hand is known by its other two topics together.
    """
    routes = [topics.route("pings"), topics.route("taps")]
    policies = {topics.memory: "compact"}
    policies |= {route.rekeyed: "delete" for route in routes}
    policies |= {route.changelog: "compact" for route in routes}
    others = {getattr(topics, kind) for kind in DEFAULT_TOPICS}
    candidates = set(await admin.list_topics()) - others
    names = []
    for name, policy in policies.items():
        if name not in candidates:
            continue
        found = await topic_setting(admin, name, "cleanup.policy")
        if found is None:
            raise BoundforError(f"cannot check topic {name}: allow DescribeConfigs on it")
        if found == policy:
            names.append(name)
    has_changelog = any(route.changelog in names for route in routes)
    if not has_changelog and not {topics.memory, routes[0].rekeyed} <= set(names):
        raise BoundforError(f"there is no app {topics.app_id}: it has no topic {routes[0].changelog}")
    return names


async def _delete_group(client: Client, app_id: str) -> None:
    """Kafka itself refuses while the group has a member."""
    async with requesting(client) as kafka:
        coordinator = await kafka.coordinator_lookup(CoordinationType.GROUP, app_id)
        answer = await kafka.send(coordinator, DeleteGroupsRequest([app_id]))
    ((_, code),) = answer.results
    if code == NonEmptyGroup.errno:
        raise BoundforError(
            f"app {app_id} has running workers, so nothing was deleted: stop them first. One that was killed counts "
            f"until its --session-timeout-s has passed"
        )
    if code not in (0, GroupIdNotFound.errno):
        raise BoundforError(f"cannot delete group {app_id} ({for_code(code).__name__}), so nothing was deleted")


async def _delete_topic(admin: Any, name: str) -> None:
    ((_, code),) = (await admin.delete_topics([name])).topic_error_codes
    if code not in (0, UnknownTopicOrPartitionError.errno):
        raise BoundforError(
            f"cannot delete topic {name} ({for_code(code).__name__}): mend that, and repeat the command"
        )
