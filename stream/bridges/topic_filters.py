"""MQTT's topic filters: which topics the bridge's own match, and which others could have brought it a message."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

from paho.mqtt.matcher import MQTTMatcher

# What comes before the filter itself in a shared subscription. `$queue/` is EMQX's short form.
_SHARING = re.compile(r"^(\$share/[^/]+/|\$queue/)")
_MAX_FILTER_BYTES = 65_535
_WILD_LEVELS = 7  # wildcards are looked for in this many levels of a topic, as each doubles the number of filters


class TopicFilters:
    """The filters that the bridge was started with."""

    def __init__(self, subscriptions: Sequence[str]) -> None:
        self._subscriptions = set(subscriptions)
        self._matcher = MQTTMatcher()  # type: ignore[no-untyped-call]
        self._prefixes = {""}
        for subscription in subscriptions:
            topic_filter = _SHARING.sub("", subscription)
            self._matcher[topic_filter] = subscription
            self._prefixes.add(subscription.removesuffix(topic_filter))

    def match(self, topic: str) -> bool:
        return any(self._matcher.iter_match(topic))  # type: ignore[no-untyped-call]

    def others_matching(self, topic: str) -> set[str]:
        """Every other subscription that could deliver this topic, unshared or in one of the bridge's groups."""
        possible = {prefix + name for name in _filters_matching(topic) for prefix in self._prefixes}
        return {name for name in possible - self._subscriptions if len(name.encode()) <= _MAX_FILTER_BYTES}


def _filters_matching(topic: str) -> Iterator[str]:
    levels = topic.split("/")
    first_levels = levels[:_WILD_LEVELS]
    for start in _with_any_wildcards(first_levels):
        yield "/".join([*start, *levels[_WILD_LEVELS:]])
    for length in range(len(first_levels) + 1):
        for start in _with_any_wildcards(first_levels[:length]):
            yield "/".join([*start, "#"])


def _with_any_wildcards(levels: list[str]) -> Iterator[tuple[str, ...]]:
    """The levels, with each choice of them replaced by +."""
    return product(*[(level, "+") for level in levels])
