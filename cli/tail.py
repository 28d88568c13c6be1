"""`boundfor tail`"""

import asyncio
import sys
import time
from collections.abc import Callable
from contextlib import aclosing, nullcontext, suppress
from typing import Annotated, Literal

from cyclopts import Parameter
from rich.console import Console
from rich.live import Live

from boundfor.cli.live import LiveTable
from boundfor.cli.options import KafkaOptions, TopicOptions
from boundfor.stream.kafka.connection import Client
from boundfor.stream.kafka.reader import follow

_REFRESH_S = 0.25


def tail(
    topic: str | None = None,
    /,
    *,
    start: Annotated[Literal["earliest", "latest"] | None, Parameter(name="--from")] = None,
    until_end: bool = False,
    kafka: KafkaOptions = KafkaOptions(),
    topics: TopicOptions = TopicOptions(),
) -> None:
    """Show a topic: a live table on a terminal, JSON Lines in a pipe.

    Parameters
    ----------
    topic
        By default, the predictions.
    start
        By default a table starts at the latest message, and a pipe at the earliest.
    until_end
        Stop at the end of what the topic holds now.
    """
    topic = topic or topics.predictions
    start = start or ("latest" if sys.stdout.isatty() and not until_end else "earliest")
    with suppress(KeyboardInterrupt):
        asyncio.run(show(kafka.client(), topic, topic, from_start=start == "earliest", to_end=until_end))


async def show(
    client: Client,
    topic: str,
    title: str,
    *,
    from_start: bool,
    to_end: bool,
    go_on: Callable[[int], bool] | None = None,
) -> None:
    """Shows a topic until `go_on`, which gets the number of messages so far a few times a second, returns False."""
    table = LiveTable(title)
    console = Console()
    live = Live(table, console=console, auto_refresh=False) if sys.stdout.isatty() else None
    drawn_at = 0.0
    with live or nullcontext():
        async with aclosing(follow(client, topic, from_start=from_start, to_end=to_end)) as polls:
            async for values in polls:
                table.add(values)
                if not live:
                    sys.stdout.buffer.writelines(value.replace(b"\n", b" ") + b"\n" for value in values)
                    sys.stdout.buffer.flush()
                elif time.monotonic() - drawn_at > _REFRESH_S:
                    live.refresh()
                    drawn_at = time.monotonic()
                if go_on and not go_on(table.count):
                    return
