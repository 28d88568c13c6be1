"""Every speed figure in docs/performance.md, on real Kafka. It wants a quiet machine.

python -m benchmarks.compare [throughput] [latency] [homing] [scaling] [sending]
"""

import argparse

from benchmarks import homing, latency, scaling, sending, throughput
from benchmarks.rig import broker

PARTS = {"throughput": throughput, "latency": latency, "homing": homing, "scaling": scaling, "sending": sending}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with broker() as deploy:
        for part in args.parts:
            PARTS[part].run(deploy, args.repeats)
