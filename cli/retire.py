"""`boundfor retire`"""

import asyncio
from dataclasses import replace
from typing import Annotated

from cyclopts import Parameter

from boundfor.cli.options import KafkaOptions, TopicOptions
from boundfor.models.report import tell
from boundfor.stream.moving.retiring import retire_app


def retire(
    old_app_id: Annotated[str, Parameter(allow_config=False)],
    /,
    *,
    with_riders: bool = False,
    kafka: KafkaOptions = KafkaOptions(),
    topics: TopicOptions = TopicOptions(),
) -> None:
    """Delete a stopped app's memory, open trips and offsets: its internal topics and its group. This cannot be undone.

    Parameters
    ----------
    old_app_id
        The app to delete. It is never taken from --app-id, or from a variable.
    with_riders
        Also delete its riders' histories, if it has served taps. No export holds those.
    """
    old = replace(topics.topics(), app_id=old_app_id)
    deleted = asyncio.run(retire_app(kafka.client(), old, with_riders=with_riders))
    tell(f"deleted group {old_app_id} and topics {', '.join(deleted)}. Input and output topics are not changed.")
