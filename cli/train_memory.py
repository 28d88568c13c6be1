"""`python -m boundfor.cli.train_memory`: makes the place-free weights that ship."""

from pathlib import Path

import cyclopts

from boundfor.api.inputs import Inputs
from boundfor.models.memory.train import EPOCHS, EXAMPLES, train_memory


def main(
    *fleets: Path, out: Path, examples: int = EXAMPLES, epochs: float = EPOCHS, seed: int = 0, credit: str = ""
) -> None:
    """Train the place-free model. Each vehicle's last fifth of trips is left out, for scoring.

    Parameters
    ----------
    fleets
        A file or folder of trips for each fleet. Each gives as many examples as the others.
    out
        The folder for the bundle.
    examples
        How many questions to make. Each takes 3.3 kB.
    epochs
        Passes over them.
    seed
        Of the examples and the first weights.
    credit
        Whose data it is, for the manifest.
    """
    trips = [list(Inputs([path]).trips()) for path in fleets]
    bundle = train_memory(trips, out, examples, epochs, seed, credit)
    print(f"wrote {bundle.name} to {out}")


if __name__ == "__main__":
    cyclopts.run(main)
