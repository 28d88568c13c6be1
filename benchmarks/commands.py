"""CPU time of commands and of the Python API, without Kafka: python -m benchmarks.commands FILE... [--against BOUNDFOR]

Each file goes through `predict` and `evaluate`. `--against` is another release's command, to time beside this one.
"""

import os
import subprocess
import time
from pathlib import Path
from statistics import median

import orjson
from cyclopts import App

import boundfor
from benchmarks.memory import moved
from benchmarks.rig import fleet
from boundfor.stream.local.processes import BOUNDFOR

app = App(help=__doc__)


def cost(command) -> tuple[float, float]:
    """CPU-seconds and peak MB."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def feed_ms(records, size: int) -> float:
    """The median for a call with so many pings."""
    session, pings, times = boundfor.Session(), [orjson.loads(value) for _, value in records], []
    for first in range(0, min(len(pings), 1000 * size), size):
        began = time.process_time()
        session.feed(pings[first : first + size])
        times.append(time.process_time() - began)
    return 1000 * median(times)


@app.default
def main(*paths: Path, against: Path | None = None, repeats: int = 3, evaluate: bool = True) -> None:
    commands = {"this one": BOUNDFOR} | ({str(against): (str(against),)} if against else {})
    for path in paths:
        for verb in ("predict", "evaluate")[: 1 + evaluate]:
            runs = [[cost([*command, verb, path]) for command in commands.values()] for _ in range(repeats)]
            for name, costs in zip(commands, zip(*runs, strict=True), strict=True):
                seconds, megabytes = map(median, zip(*costs, strict=True))
                print(f"{verb} {path.name}, {name}: {seconds:.2f} CPU-s, {megabytes:.0f} MB", flush=True)
    porto = fleet(200, 30_000)
    for name, records in (("the Porto model", porto), ("memory", moved(porto))):
        print(f"Session.feed with {name}:", *(f"{size:,} in {feed_ms(records, size):.2f} ms" for size in (1, 1000)))


if __name__ == "__main__":
    app()
