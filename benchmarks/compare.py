"""Every speed figure in docs/performance.md, on real Kafka. It wants a quiet machine.

python -m benchmarks.compare [throughput] [load] [latency] [homing] [scaling] [partitions] [sending]
"""

import argparse

from benchmarks import homing, latency, load, partitions, scaling, sending, throughput
from benchmarks.rig import broker

PARTS = {
    part.__name__.rpartition(".")[2]: part for part in (throughput, load, latency, homing, scaling, partitions, sending)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with broker() as deploy:
        for part in args.parts:
            PARTS[part].run(deploy, args.repeats)
