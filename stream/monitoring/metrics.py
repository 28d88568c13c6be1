"""Prometheus metrics. They count what has been committed, and name no vehicle, no rider and no place."""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

from boundfor.engine.base import Processor
from boundfor.engine.state import PartitionState
from boundfor.messages.worker import Miss
from boundfor.models.tasks import topics_of

_COUNTED_OF_PINGS = {
    "pings": "Records read: predictions + rejects + thinned",
    **{output: f"{output.replace('_', ' ').capitalize()} sent" for output in topics_of("pings")},
    "thinned": "Good pings that needed no prediction",
    "events": "Events written",
    "stops": "Messages written to gps.stops",
    "trips": "Trips that ended",
    "erasures": "Requests to forget a vehicle that were read",
    "crowded_out": "Vehicles whose memory was dropped because of --max-memory-mb",
    "rekeyed": "Pings that were passed on to their vehicle's partition",
}
_COUNTED_OF_TAPS = {
    "taps": "Records read: predictions + exits + erasures + rejects",
    "predictions": "Exit stations predicted",
    "exits": "Tap-outs that ended a journey",
    "erasures": "Tombstones read",
    "scored": "Predictions scored at their tap-out",
    "top1": "Those whose first candidate was right",
    "top3": "Those with the exit among their first three",
    "expired": "Riders dropped after a long silence",
    "crowded_out": "Riders dropped because of --max-riders",
    "rekeyed": "Taps that were passed on to their rider's partition",
}
_SCORES = {
    "scored": "Predictions scored when their trip arrived. Replayed trips are left out",
    "error_meters": "The sum of their errors",
    "last_position_error_meters": "The same for the position then",
    "radius_scored": "Those that had a 90 % radius, as they were not told the destination",
    "radius_held": "Those whose trip ended inside it",
    "eta_scored": "Those whose arrival time was scored",
    "eta_error_seconds": "The sum of its errors",
    "interval_held": "Those whose trip arrived inside the 80 % interval",
}
_HELD = {"open_trips": "Trips under way", "riders": "Riders with a history"}
_LATENCY_BUCKETS_S = (0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 10, 60, 600)


class _Progress(NamedTuple):
    """What a partition did between two checkpoints."""

    counts: dict[str, int]
    rejects_by_reason: dict[str, int]
    errors: list[Miss]
    oldest_ms: int  # the record time of its first ping, or 0


class Metrics:
    """The metrics of one worker, in a registry of their own."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.recoveries = self._counter("recoveries", "Times that a partition went back to its last commit")
        self.lost_offsets = self._counter("lost_offsets", "Offsets that Kafka deleted before they were read")
        self._counts: dict[str, dict[str, Counter]] = {}  # by processor, and then by name
        self._rejects: dict[str, Counter] = {}  # by processor
        self._add_processor("pings", "", _COUNTED_OF_PINGS)
        self._add_processor("taps", "transit_", _COUNTED_OF_TAPS)
        self._scores = [self._counter(name, meaning, "completion") for name, meaning in _SCORES.items()]
        self._scores_at: dict[float, list[Counter]] = {}  # by completion
        self._lag = Gauge("boundfor_lag", "Offsets not yet processed", ["input", "partition"], registry=self.registry)
        self._blocked = Gauge(
            "boundfor_blocked_seconds",
            "How long another producer's open transaction has held the input up",
            ["input", "partition"],
            registry=self.registry,
        )
        self._held = {
            name: Gauge(f"boundfor_{name}", meaning, ["partition"], registry=self.registry)
            for name, meaning in _HELD.items()
        }
        self._latency = Histogram(
            "boundfor_latency_seconds",
            "From the record time of a transaction's first ping to its commit",
            buckets=_LATENCY_BUCKETS_S,
            registry=self.registry,
        )

    def tally(self, processor: Processor[Any], state: PartitionState) -> Callable[[int], Callable[[], None]]:
        """Starts counting a partition's work, so that only what commits is counted.

        Call the result at each checkpoint, and what that returns once the checkpoint has committed.
        """
        counted = state.counts.copy()
        counted_reasons = state.reasons.copy()

        def at_checkpoint(oldest_ms: int) -> Callable[[], None]:
            progress = _Progress(state.counts - counted, state.reasons - counted_reasons, state.misses, oldest_ms)
            counted.update(progress.counts)
            counted_reasons.update(progress.rejects_by_reason)
            state.misses = []
            return partial(self._record, processor.name, progress)

        return at_checkpoint

    def show(self, processor: Processor[Any], partition: int, lag: int | None, held: int) -> None:
        """Sets a partition's gauges. `held` is its number of open trips, or of riders."""
        self._lag.labels(processor.name, partition).set(float("nan") if lag is None else lag)
        self._held[processor.held].labels(partition).set(held)

    def show_blocked(self, processor: Processor[Any], partition: int, seconds: float) -> None:
        self._blocked.labels(processor.name, partition).set(seconds)

    def forget(self, processor: Processor[Any], partition: int) -> None:
        """Removes the gauges of a partition that this worker has given up."""
        self.show(processor, partition, lag=0, held=0)  # only a gauge that exists can be removed
        self.show_blocked(processor, partition, 0)
        self._blocked.remove(processor.name, partition)
        self._lag.remove(processor.name, partition)
        self._held[processor.held].remove(partition)

    def _add_processor(self, processor: str, prefix: str, meanings: dict[str, str]) -> None:
        self._counts[processor] = {name: self._counter(prefix + name, meaning) for name, meaning in meanings.items()}
        self._rejects[processor] = self._counter(f"{prefix}rejects", "Records not used", "reason")

    def _record(self, processor: str, progress: _Progress) -> None:
        counters = self._counts[processor]
        for name in progress.counts.keys() & counters.keys():
            counters[name].inc(progress.counts[name])
        for reason, count in progress.rejects_by_reason.items():
            self._rejects[processor].labels(reason).inc(count)
        self._record_errors(progress.errors)
        if progress.oldest_ms:
            self._latency.observe(max(0, time.time() - progress.oldest_ms / 1000))

    def _record_errors(self, errors: list[Miss]) -> None:
        by_completion = defaultdict(list)
        for error in errors:
            by_completion[error.completion].append(_scores_of(error))
        for completion, scores in by_completion.items():
            if completion not in self._scores_at:
                self._scores_at[completion] = [counter.labels(completion) for counter in self._scores]
            for counter, values in zip(self._scores_at[completion], zip(*scores, strict=True), strict=True):
                counter.inc(sum(values))

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"boundfor_{name}", meaning, labels, registry=self.registry)


def _scores_of(error: Miss) -> tuple[int, ...]:
    """What a prediction adds to each of `_SCORES`, in their order."""
    return (
        1,
        error.error_m,
        error.last_position_error_m,
        error.radius_held is not None,
        bool(error.radius_held),
        error.eta_error_s is not None,
        error.eta_error_s or 0,
        bool(error.interval_held),
    )
