"""The worker's processor, run without Kafka."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count, islice
from typing import Any

from boundfor import messages
from boundfor.engine.base import Processor
from boundfor.engine.build import TAPS_TASK, Dispatch, ping_processor_of
from boundfor.engine.pings.processor import PingProcessor
from boundfor.engine.state import Record
from boundfor.engine.taps.processor import TapProcessor
from boundfor.messages.errors import BoundforError, UnusableError
from boundfor.models.bundle import Bundle, load_model
from boundfor.models.tasks import TASKS
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.rules import Rules
from boundfor.tracks.transit.tap import Tap
from boundfor.tracks.trip import Trip
from boundfor.tracks.wire import Wire

_BATCH = 8192

Sent = tuple[str, list[bytes]]  # a kind of output, and its messages


class Runner:
    """One partition that gets every record. Its clock stands still, so what it says depends on the records alone."""

    def __init__(
        self,
        bundles: dict[str, Bundle],
        of_taps: bool,
        wire: Wire,
        rules: Rules,
        keeping: Keeping,
        dispatch: Dispatch = Dispatch(),
    ) -> None:
        self.of_taps = of_taps
        self.processor: Processor[Any] = (
            TapProcessor(load_model(bundles[TAPS_TASK]), keeping)
            if of_taps
            else ping_processor_of(bundles, wire, rules, keeping, dispatch)
        )
        self.state: Any = self.processor.new_state()
        tasks = [task for name, task in TASKS.items() if name in bundles and task.input == self.processor.name]
        self.answers = [task.output for task in tasks]
        self.types = {task.output: task.message for task in tasks}  # of each kind of output
        self.types |= ({} if of_taps else {"trips": messages.Trip}) | {"rejects": messages.Reject}
        self.types |= {"events": messages.Event} if "predictions" in self.answers else {}
        self._offsets = count()

    def kind_of(self, topic: str, option: str = "--topic") -> str:
        kinds = {message.TOPIC: kind for kind, message in self.types.items()}
        if topic not in kinds:
            case = "for taps" if self.of_taps else "with these models"
            raise BoundforError(f"{case} {option} takes {', '.join(kinds)}, not {topic!r}")
        return kinds[topic]

    def remember(self, taps: Iterable[Tap]) -> None:
        """Adds them to riders' pasts, and answers none."""
        assert isinstance(self.processor, TapProcessor)
        for tap in taps:
            with suppress(UnusableError):
                self.processor.remember(self.state, tap, 0, _now_ms())

    def learn(self, trips: Iterable[Trip]) -> None:
        """Adds them to memory, and answers none."""
        assert isinstance(self.processor, PingProcessor)
        for trip in trips:
            self.processor.learn(self.state, trip)
            self.state.outbox.clear()

    def stop_learning(self) -> None:
        assert isinstance(self.processor, PingProcessor)
        self.processor.keeper.learns = False

    def run(self, values: Iterable[bytes], kinds: Sequence[str]) -> Iterator[Sent]:
        topic = (messages.Tap if self.of_taps else messages.Ping).TOPIC
        records = (
            Record(topic, 0, offset, 0, None, value) for value, offset in zip(values, self._offsets, strict=False)
        )
        while batch := list(islice(records, _BATCH)):
            self.processor.process([(self.state, batch)], _now_ms())
            yield from self._sent(kinds)

    def close(self, kinds: Sequence[str], only_ended: bool = False) -> Iterator[Sent]:
        """Ends every open trip, or only writes those that have ended and are waiting for late pings."""
        if isinstance(self.processor, PingProcessor):
            self.processor.close(self.state, only_ended)
        yield from self._sent(kinds)

    def _sent(self, kinds: Sequence[str]) -> list[Sent]:
        self.state.errors.clear()
        outbox = self.state.take_outbox()
        return [(kind, [value for _, value in outbox[kind] if value]) for kind in kinds]


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
