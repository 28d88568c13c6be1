"""Every task's training goes on after an interruption, and ends as an unbroken run does."""

from collections import Counter
from dataclasses import replace
from itertools import count

import pytest

from boundfor.api.inputs import Inputs
from boundfor.messages.errors import BoundforError
from boundfor.models.exit_station.corpus import Corpus as Journeys
from boundfor.models.learner import learner_of
from boundfor.models.next_cell.visits import Visits
from tests.models import fleets, mode_fleets
from tests.models.with_engine import train_bundle
from tests.transit import commuters

EXAMPLES = {
    "destination": lambda _: fleets.corpus_of(fleets.make_trips(200, seed=0)),
    "mode": lambda _: mode_fleets.corpus_of(mode_fleets.journeys(["a", "b"])),
    "next-cell": lambda _: Visits.gather(fleets.make_trips(100, seed=0)),
    "exit-station": lambda folder: Journeys.gather(
        Inputs([commuters.write_journeys(folder / "journeys.csv", commuters.journeys(20))]).taps(), Counter()
    ),
}


class Clock:
    """Each reading is 16 s later, so that every second step saves a checkpoint."""

    def __init__(self, interrupt_at=None):
        self.readings = count()
        self.interrupt_at = interrupt_at

    def __call__(self):
        reading = next(self.readings)
        if reading == self.interrupt_at:
            raise KeyboardInterrupt
        return 16 * reading


@pytest.mark.parametrize(
    ("task", "arch", "epochs"),
    [
        ("destination", "hse", 0.25),
        ("destination", "tmm-lstm", 0.25),
        ("mode", "gru", 8),
        ("next-cell", "ranker", 0.5),
        ("next-cell", "ldrm-lstm", 0.5),
        ("exit-station", "votes", 0.2),
    ],
)
def test_a_run_resumes(tmp_path, capsys, task, arch, epochs):
    folder = tmp_path / "models"
    clock = Clock()
    recipe = learner_of(task).recipe(arch=arch, epochs=epochs, name="fleet")

    def train(name, recipe=recipe, clock=clock):
        return train_bundle(task, EXAMPLES[task](tmp_path), folder / name, recipe, clock=clock)

    unbroken = train("unbroken")
    with pytest.raises(KeyboardInterrupt):
        train("broken", clock=Clock(interrupt_at=next(clock.readings) - 2))  # late in the run's last fit
    assert not (folder / "broken").exists()
    with pytest.raises(BoundforError, match="other trips or options"):
        train("broken", replace(recipe, seed=1))
    assert train("broken").name == unbroken.name
    last_fit = {"tmm-lstm": "wrapper", "gru": "training", "ldrm-lstm": "lstm"}.get(arch, arch)
    assert f"{last_fit}: resuming" in capsys.readouterr().err
    assert sorted(path.name for path in folder.iterdir()) == ["broken", "unbroken"]
