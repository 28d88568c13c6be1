"""`boundfor demo`"""

import asyncio
import os
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from boundfor.cli.options import KafkaOptions
from boundfor.cli.tail import show
from boundfor.messages.errors import BoundforError
from boundfor.replay.reading.sources import check_exists
from boundfor.stream.kafka.provisioning import ensure_topics
from boundfor.stream.kafka.topics import Topics
from boundfor.stream.local.broker import HOST, running_broker
from boundfor.stream.local.processes import BOUNDFOR, Child, child, free_port, interrupt_on_termination

_QUIET_S = 8  # once the replay has ended, the demo stops after this long with no new prediction
_NOT_INHERITED: tuple[str, ...] = ("BOUNDFOR_TLS", "BOUNDFOR_SASL", "BOUNDFOR_HTTP", "BOUNDFOR_REPLICATION")
_NOT_INHERITED += ("BOUNDFOR_HOST", "BOUNDFOR_TOKEN", "BOUNDFOR_DASHBOARD")


def demo(
    file: Path | None = None,
    /,
    *,
    seconds: float | None = None,
    speed: str = "10",
    vehicles: int = 40,
    model: Path | None = None,
) -> None:
    """Run a broker, a worker, a replay and the dashboard, and clear them all away afterwards.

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
    model
        A bundle from `boundfor train`. By default, the Porto model in Porto and memory everywhere else.
    """
    if file:
        check_exists(file)
    title = f"Predictions for {file.name}" if file else f"Predictions for {vehicles} SIMULATED cabs"
    interrupt_on_termination()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="boundfor-")))
        port = free_port()
        common = ["--brokers", f"{HOST}:{port}", *(["--model", str(model)] if model else [])]
        page_port = free_port()  # the dashboard starts first, to be listening by the time its address is printed
        children = {"dashboard": _start(stack, "dashboard", [*common, "--port", str(page_port)], folder)}
        print(f"Starting Kafka on {HOST}:{port}", file=sys.stderr)
        stack.enter_context(running_broker(folder, port))
        client = KafkaOptions(brokers=f"{HOST}:{port}").client()
        asyncio.run(ensure_topics(client, Topics()))

        address = f"http://{HOST}:{page_port}"
        print(f"Starting a worker. {title} follow; Ctrl-C stops everything.", file=sys.stderr)
        print(f"Open the live map at {address}", file=sys.stderr)
        source = [str(file.absolute())] if file else ["--simulate", str(vehicles)]
        commands = {"worker": common, "replay": [*source, *common, "--speed", speed, "--quiet"]}
        children |= {name: _start(stack, name, options, folder) for name, options in commands.items()}
        watch = _Watch(children, folder, seconds)
        title = f"Map at {address} | {title}"  # the table will hide the address printed above
        asyncio.run(show(client, Topics.predictions, title, from_start=True, to_end=False, go_on=watch.go_on))
        if not watch.count:
            raise BoundforError(f"no ping got a prediction: `boundfor predict {file}` says why")


def _start(stack: ExitStack, name: str, options: list[str], folder: Path) -> Child:
    # Settings meant for a real cluster must not reach the demo's own.
    env = {k: v for k, v in os.environ.items() if not (k.startswith(_NOT_INHERITED) or k.endswith("_TOPIC"))}
    log = stack.enter_context((folder / f"{name}.log").open("wb"))
    return stack.enter_context(child([*BOUNDFOR, name, *options], env=env, stdout=log, stderr=log))


class _Watch:
    def __init__(self, children: dict[str, Child], folder: Path, seconds: float | None) -> None:
        self._children = children
        self._folder = folder
        self._seconds = seconds
        self.count = 0
        self._first_at = self._busy_at = time.monotonic()

    def go_on(self, count: int) -> bool:
        now = time.monotonic()
        for name, process in self._children.items():
            if process.poll() not in ((None, 0) if name == "replay" else (None,)):
                last_line = (self._folder / f"{name}.log").read_text(errors="replace").strip().rpartition("\n")[2]
                raise BoundforError(f"{name} failed: {last_line.removeprefix('boundfor: ')}")
        # A worker's very first start also compiles the memory model, which can take longer than a short replay.
        starting = not count and b"is ready" not in (self._folder / "worker.log").read_bytes()
        if starting or count != self.count or self._children["replay"].returncode is None:
            self._busy_at = now
        if not self.count:
            self._first_at = now
        self.count = count
        in_time = self._seconds is None or not count or now - self._first_at < self._seconds
        return in_time and now - self._busy_at < (_QUIET_S if count else 4 * _QUIET_S)
