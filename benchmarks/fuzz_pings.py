"""Feeds mangled pings to the decoder, the cleaning and the checkpoints. Any exception or hang is a finding.

python -m benchmarks.fuzz_pings [MINUTES] [FIRST_SEED]
"""

import faulthandler
import logging
import sys
import time

import torch

from tests.engine.pings.mangling import check_mangled_feed

if __name__ == "__main__":
    minutes = float(sys.argv[1]) if sys.argv[1:] else 10
    torch.set_num_threads(1)
    logging.disable()
    seed = first = int(sys.argv[2]) if sys.argv[2:] else 0
    check_mangled_feed(0)  # compiling the models is no hang
    deadline, records = time.process_time() + 60 * minutes, 0
    try:
        while time.process_time() < deadline:
            faulthandler.dump_traceback_later(60, exit=True)
            records += check_mangled_feed(seed, destination=seed % 4 == 0)  # without models, it restarts more often
            seed += 1
    finally:
        print(f"seeds {first} to {seed}: {records:,} records")
