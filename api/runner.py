"""The engine, run without Kafka."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

from boundfor import messages
from boundfor.api.export_files import is_export, read_export
from boundfor.api.foresight import Foresight
from boundfor.api.inputs import Inputs
from boundfor.engine.base import Processor
from boundfor.engine.batch import Batch
from boundfor.engine.build import TAPS_TASK, Dispatch, ping_processor_of
from boundfor.engine.encoding.encoder import Encoder
from boundfor.engine.pings.processor import PingProcessor
from boundfor.engine.state import Record
from boundfor.engine.taps.processor import TapProcessor
from boundfor.messages.errors import BoundforError, UnusableError
from boundfor.models.bundle import Bundle, load_model
from boundfor.models.tasks import TASKS
from boundfor.tracks.keeping import Keeping
from boundfor.tracks.rules import Rules
from boundfor.tracks.transit.tap import Tap
from boundfor.tracks.wire import Wire

_BATCH = 8192  # records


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
        self.refuses_swapped_sites = False  # or else logs them, as a worker does
        self.processor: Processor[Any]
        if of_taps:
            self.processor = TapProcessor(load_model(bundles[TAPS_TASK]), keeping)
        else:
            self.processor = ping_processor_of(bundles, wire, rules, keeping, dispatch)
        self.state: Any = self.processor.new_state()
        self.encoder = Encoder()
        self._offsets = count()
        self._foresight: Foresight | None = None

        tasks = [task for name, task in TASKS.items() if name in bundles and task.input == self.processor.name]
        self.answers = [task.output for task in tasks]  # the kinds of output that the models give
        self.types = {task.output: task.message for task in tasks}  # of every kind of output
        if not of_taps:
            self.types["trips"] = messages.Trip
        self.types["rejects"] = messages.Reject
        if "predictions" in self.answers:
            self.types["events"] = messages.Event
            self.types["stops"] = messages.Stops

    def kind_of(self, topic: str, option: str = "--topic") -> str:
        """The kind of output that goes to a topic by default. `option` is where the user named it."""
        kinds = {message.TOPIC: kind for kind, message in self.types.items()}
        if topic not in kinds:
            case = "for taps" if self.of_taps else "with these models"
            raise BoundforError(f"{case} {option} takes {', '.join(kinds)}, not {topic!r}")
        return kinds[topic]

    def remember(self, taps: Iterable[Tap]) -> None:
        """Adds taps to riders' pasts, and answers none."""
        assert isinstance(self.processor, TapProcessor)
        for tap in taps:
            with suppress(UnusableError):
                self.processor.remember(self.state, tap, 0, _now_ms())

    def learn(self, paths: Sequence[Path], inputs: Inputs) -> None:
        """Adds exports, and the finished trips of files that are read as `inputs` are, to memory. It answers none."""
        assert isinstance(self.processor, PingProcessor)
        keeper = self.processor.keeper
        for path in filter(is_export, paths):
            items = read_export(path).items
            if keeper.learns:
                keeper.take_in(self.state, items, states=1, present_ms=0)
                self.state.outbox.clear()
        of_pings = [path for path in paths if not is_export(path)]
        if of_pings:
            for trip in replace(inputs, paths=of_pings).trips():
                self.processor.learn(self.state, trip)
                self.state.outbox.clear()

    def stop_learning(self) -> None:
        assert isinstance(self.processor, PingProcessor)
        self.processor.keeper.learns = False

    def spare_earlier_predictions(self) -> None:
        """Lets it leave out predictions that a later one of their trip follows. Call it before any ping."""
        self._foresight = Foresight(self.state.fleet)

    def run(self, values: Iterable[bytes]) -> Iterator[Batch]:
        """Processes the values of the input topic, many at a time."""
        topic = messages.Tap.TOPIC if self.of_taps else messages.Ping.TOPIC
        numbered = zip(values, self._offsets, strict=False)
        records = (
            Record(topic, partition=0, offset=offset, timestamp=0, key=None, value=value) for value, offset in numbered
        )
        while some := list(islice(records, _BATCH)):
            if self._foresight:
                self._look_ahead(self._foresight, some)
            batch = self.processor.process([(self.state, some)], _now_ms())
            self.state.outbox.clear()  # of changes to the fleet's memory, which no other worker needs
            self._check_sites()
            yield batch

    def _look_ahead(self, foresight: Foresight, records: list[Record]) -> None:
        assert isinstance(self.processor, PingProcessor)
        for record in records:
            record.decoded = self.processor.decode(record)
        self.processor.unwanted = foresight.superseded(records)

    def _check_sites(self) -> None:
        """Says so if the sites are not where the fleet is."""
        misplacement = self.processor.misplaced_sites(self.state) if isinstance(self.processor, PingProcessor) else None
        if misplacement and misplacement.is_swap and self.refuses_swapped_sites:
            raise BoundforError(f"in the file of sites, {misplacement.sentence}")
        if misplacement:
            misplacement.log()

    def close(self, *, only_ended: bool = False) -> Iterator[Batch]:
        """Ends every open trip, or only reports those that have ended and are waiting for late pings."""
        if isinstance(self.processor, PingProcessor):
            yield self.processor.close(self.state, only_ended=only_ended)

    def json_of(self, batch: Batch, kind: str) -> list[bytes]:
        """One kind of a batch's messages, as the worker would send them."""
        return [value for _, value in self.encoder.records(batch, kind) if value]


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
