"""`python -m boundfor.cli.train_memory`: makes the place-free weights that ship.

Each fleet is replayed through the serving code, with much, little or no memory, and with its real labels, made-up ones
of every worth, or none. For 45 % of the examples it is first varied: thinned to other cadences and fewer vehicles,
scaled from walks to long hauls, joined into tours, and given gaps, stops, halts, U-turns and slow approaches.

Some questions are asked while the vehicle stands at its end, where no time is left. Others are asked again at the next
fix, or with useless labels added, and any change in the answer is penalised.

This made the weights in models/memory/anywhere, in about 11 CPU-minutes and 7 GB of memory:

    python -m boundfor.cli.train_memory cars.csv.gz buses.csv porto-2014.csv.gz ships.csv.gz trains.csv
        --start OLD/models/memory/anywhere --out models/memory/anywhere --credit "..."

The buses' and the trains' files have their labels as `meta.NAME` columns. OLD is a checkout of commit 648e52c, whose
weights were fitted from random ones on the first three fleets. Each vehicle's last fifth of trips is left out, for
scoring. To serve other weights, name their folder in `--model`.
"""

from pathlib import Path

import cyclopts

from boundfor.api.inputs import Inputs
from boundfor.models.memory.train import EPOCHS, EXAMPLES, train_memory


def main(
    *fleets: Path,
    out: Path,
    examples: int = EXAMPLES,
    epochs: float = EPOCHS,
    seed: int = 0,
    credit: str = "",
    start: Path | None = None,
) -> None:
    """Train the place-free model. Each vehicle's last fifth of trips is left out, for scoring.

    Parameters
    ----------
    fleets
        A file or folder of trips for each fleet. A larger one gives somewhat more examples.
    out
        The folder for the bundle.
    examples
        How many questions to make. Each takes 4.5 kB.
    epochs
        Passes over them.
    seed
        Of the examples and the first weights.
    credit
        Whose data it is, for the manifest.
    start
        A bundle of the memory model, whose weights to go on from.
    """
    trips = [list(Inputs([path]).trips()) for path in fleets]
    bundle = train_memory(trips, out, examples, epochs, seed, credit, start)
    print(f"wrote {bundle.name} to {out}")


if __name__ == "__main__":
    cyclopts.run(main)
