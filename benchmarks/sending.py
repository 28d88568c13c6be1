"""How fast `boundfor replay --speed max` fills a topic from a file."""

import subprocess
import time
from statistics import median

from benchmarks.rig import ends, fleet
from boundfor.stream.local.processes import BOUNDFOR


def run(deploy, repeats):
    rates, records = [], fleet(2000, 600_000)
    for _ in range(repeats):
        with deploy() as site:
            path = site.folder / "pings.jsonl"
            path.write_bytes(b"\n".join(value for _, value in records))
            started = time.monotonic()
            subprocess.run([*BOUNDFOR, "replay", path, "--speed", "max", "--quiet"], env=site.env, check=True)
            rates.append(sum(ends(site, "pings")) / (time.monotonic() - started))
    print(f"\nreplay --speed max, from start to exit: {median(rates):,.0f} pings a second")
