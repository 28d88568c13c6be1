"""`boundfor reread`"""

import asyncio
from dataclasses import replace
from pathlib import Path

from boundfor.cli.options import KafkaOptions, TopicOptions, WireOptions
from boundfor.cli.registry import schemas_at
from boundfor.messages.errors import BoundforError
from boundfor.models.report import tell
from boundfor.stream.kafka.connection import Client
from boundfor.stream.kafka.membership import running_terms, terms_of
from boundfor.stream.kafka.topics import Topics
from boundfor.stream.moving.rereading import Tally, reread_rejects
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire


def reread(
    *,
    schema_registry: str,
    schema_registry_password_file: Path | None = None,
    kafka: KafkaOptions = KafkaOptions(),
    topics: TopicOptions = TopicOptions(),
    wire: WireOptions = WireOptions(),
) -> None:
    """Have the workers read the pings that they rejected for their schema, once each. Give it their --field options.

    Parameters
    ----------
    schema_registry
        The URL of the workers' Schema Registry. To log in, https://USER@HOST.
    schema_registry_password_file
        A file that holds that user's password. Or set BOUNDFOR_SCHEMA_REGISTRY_PASSWORD.
    """
    schemas = schemas_at(schema_registry, schema_registry_password_file)
    decoder = replace(wire.wire(), unframe=schemas.decode)
    client = kafka.client()
    _check_workers(client, topics.topics(), decoder)
    tally = asyncio.run(reread_rejects(client, topics.topics(), decoder, schemas))
    tell(_summary(tally))


def _check_workers(client: Client, topics: Topics, wire: Wire) -> None:
    """Raises if running workers read pings otherwise: they could find another vehicle in a record, or none."""
    theirs = asyncio.run(running_terms(client, topics.app_id))
    if theirs is None:
        return
    ours = terms_of(topics, ["destination"], wire, Rules())
    for option in ("--schema-registry", "--field"):
        there = theirs.options.get(option, "not set")
        here = ours.options.get(option, "not set")
        if there != here:
            raise BoundforError(f"{option} is {there} in the running workers and {here} here: they must be the same")


def _summary(tally: Tally) -> str:
    lines = [f"sent {tally.sent:,} pings to be read again"]
    lines += [f"{count:,} still cannot be read, and are left: {reason}" for reason, count in tally.unread.items()]
    if tally.erased:
        lines.append(f"{tally.erased:,} are left out, as their vehicles have been erased since")
    if tally.gone:
        lines.append(f"{tally.gone:,} are no longer in Kafka")
    return "\n".join(lines)
