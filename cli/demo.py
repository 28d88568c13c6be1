"""`boundfor demo`"""

import asyncio
import os
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, NamedTuple

from cyclopts import Parameter
from cyclopts.validators import Number

from boundfor.cli.options import KafkaOptions
from boundfor.cli.tail import show
from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import SHIPPED, load_streets
from boundfor.replay.reading.sources import check_exists
from boundfor.stream.dashboard.common_ends import write_sites
from boundfor.stream.dashboard.guard import Guard
from boundfor.stream.kafka.provisioning import ensure_topics
from boundfor.stream.kafka.topics import Topics
from boundfor.stream.local.broker import HOST, running_broker
from boundfor.stream.local.processes import BOUNDFOR, Child, child, free_port, interrupt_on_termination
from boundfor.tracks.geo.sites import Site

_QUIET_S = 8  # once the replay has ended, the demo stops after this long with no new prediction
_FIRST_QUIET_S = 4 * _QUIET_S  # or after this long, if there has been none at all
_SEED = 0
_NOWHERE = Site("nowhere", -89, 0)  # a worker refuses a file with no sites
_CLUSTER_PREFIXES = (
    "BOUNDFOR_TLS",
    "BOUNDFOR_SASL",
    "BOUNDFOR_HTTP",
    "BOUNDFOR_REPLICATION",
    "BOUNDFOR_HOST",
    "BOUNDFOR_TOKEN",
    "BOUNDFOR_DASHBOARD",
)


def demo(
    file: Path | None = None,
    /,
    *,
    seconds: float | None = None,
    speed: str = "10",
    vehicles: int = 40,
    rounds: bool = False,
    model: Path | None = None,
    sites: Path | None = None,
    tiles: str | None = None,
    # Not BOUNDFOR_PORT, on which a real dashboard may be listening.
    port: Annotated[
        int, Parameter(env_var="BOUNDFOR_DEMO_PORT", allow_config=False, validator=Number(gte=0, lte=65535))
    ] = 0,
) -> None:
    """Run a temporary broker, a worker, a replay and the dashboard.

    Parameters
    ----------
    file
        Trips to replay. Without one, a simulated fleet drives round the model's city.
    seconds
        Stop this long after the first prediction. By default, at Ctrl-C or the end of the file.
    speed
        1 is real time, and max is unpaced.
    vehicles
        The size of the simulated fleet.
    rounds
        Simulate vans with plans of stops, in place of cabs.
    model
        One bundle, as for `boundfor worker`.
    sites
        Your depots, stops or customers. By default, the simulated vans' addresses, or else the commonest ends of trips.
    tiles
        A street map's address, with {z}, {x} and {y}. Its server learns where the fleet is.
    port
        The live map's port. 0 takes any that is free.
    """
    if file and rounds:
        raise BoundforError("--rounds is for the simulated fleet: a file carries its own plans, in going_to")
    for path in filter(None, (file, sites)):
        check_exists(path)
    Guard(host=HOST, tiles=tiles)  # refuses a wrong address before Kafka is started
    title, source, topic = _programme(file, vehicles, rounds=rounds)
    interrupt_on_termination()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="boundfor-")))
        kafka_port = free_port()
        brokers = f"{HOST}:{kafka_port}"
        common = ["--brokers", brokers]
        if model:
            common += ["--model", str(model)]
        page_port = port or free_port()
        if rounds and not sites:
            sites = _write_customers(model, folder)
        worker_sites, page_sites = _site_options(sites, folder)
        page_options = [*common, *page_sites, "--port", str(page_port)]
        if tiles:
            page_options += ["--tiles", tiles]
        # The dashboard starts first, to be listening by the time its address is printed.
        children = {"dashboard": _start(stack, "dashboard", page_options, folder)}
        print(f"Starting Kafka on {brokers}", file=sys.stderr)
        stack.enter_context(running_broker(folder, kafka_port))
        client = KafkaOptions(brokers=brokers).client()
        asyncio.run(ensure_topics(client, Topics()))

        address = f"http://{HOST}:{page_port}"
        print(f"Starting a worker. {title} follow; Ctrl-C stops everything.", file=sys.stderr)
        print(f"Open the live map at {address}", file=sys.stderr)
        children["worker"] = _start(stack, "worker", [*common, *worker_sites], folder)
        children["replay"] = _start(stack, "replay", [*source, *common, "--speed", speed, "--quiet"], folder)
        watch = _Watch(children, folder, seconds)
        title = f"Map at {address} | {title}"  # the table will hide the address printed above
        asyncio.run(show(client, topic, title, from_start=True, to_end=False, go_on=watch.go_on))
        if not watch.count:
            raise BoundforError(f"no ping got a prediction: `boundfor predict {file}` says why")


class _Programme(NamedTuple):
    title: str
    source: list[str]  # as arguments of `replay`
    topic: str  # that the terminal shows


def _programme(file: Path | None, vehicles: int, *, rounds: bool) -> _Programme:
    if file:
        return _Programme(f"Predictions for {file.name}", [str(file.absolute())], Topics.predictions)
    simulated = ["--simulate", str(vehicles), "--seed", str(_SEED)]
    if rounds:
        return _Programme(f"Stop times for {vehicles} SIMULATED vans", [*simulated, "--rounds"], Topics.stops)
    return _Programme(f"Predictions for {vehicles} SIMULATED cabs", simulated, Topics.predictions)


def _write_customers(model: Path | None, folder: Path) -> Path:
    """Writes the simulated vans' addresses as a file of sites."""
    from boundfor.replay.vans import simulated_sites  # slow to load

    path = folder / "customers.csv"
    write_sites(path, simulated_sites(load_streets(model or SHIPPED), seed=_SEED))
    return path


def _site_options(sites: Path | None, folder: Path) -> tuple[list[str], list[str]]:
    """The worker's options and the dashboard's. With no sites, the dashboard writes the file that the worker reads."""
    if sites:
        given = ["--sites", str(sites)]
        return given, given
    learned = folder / "common-ends.csv"
    write_sites(learned, [_NOWHERE])
    return ["--sites", str(learned)], ["--mark-ends", str(learned)]


def _start(stack: ExitStack, name: str, options: list[str], folder: Path) -> Child:
    """Starts a command, with its log in the folder, until the stack closes."""
    env = {variable: value for variable, value in os.environ.items() if not _is_for_a_real_cluster(variable)}
    log = stack.enter_context((folder / f"{name}.log").open("wb"))
    return stack.enter_context(child([*BOUNDFOR, name, *options], env=env, stdout=log, stderr=log))


def _is_for_a_real_cluster(variable: str) -> bool:
    return variable.startswith(_CLUSTER_PREFIXES) or variable.endswith("_TOPIC")


class _Watch:
    """Decides when the demo is over."""

    def __init__(self, children: dict[str, Child], folder: Path, seconds: float | None) -> None:
        self._children = children
        self._folder = folder
        self._seconds = seconds
        self.count = 0  # of predictions
        self._first_at = time.monotonic()
        self._busy_at = self._first_at

    def go_on(self, count: int) -> bool:
        self._check_children()
        now = time.monotonic()
        if self._is_busy(count):
            self._busy_at = now
        if not self.count:
            self._first_at = now
        self.count = count
        if not count:
            return now - self._busy_at < _FIRST_QUIET_S
        in_time = self._seconds is None or now - self._first_at < self._seconds
        return in_time and now - self._busy_at < _QUIET_S

    def _check_children(self) -> None:
        """Raises if a process has ended, other than a replay that is done."""
        for name, process in self._children.items():
            status = process.poll()
            if status is None or (name == "replay" and status == 0):
                continue
            last_line = (self._folder / f"{name}.log").read_text(errors="replace").strip().rpartition("\n")[2]
            raise BoundforError(f"{name} failed: {last_line.removeprefix('boundfor: ')}")

    def _is_busy(self, count: int) -> bool:
        # A worker's very first start also compiles the memory model, which can take longer than a short replay.
        starting = not count and b"is ready" not in (self._folder / "worker.log").read_bytes()
        return starting or count != self.count or self._children["replay"].returncode is None
