"""The toy task's model is one latitude: the middle of the trips' ends."""

from dataclasses import dataclass

import numpy as np

from boundfor.models.bootstrap import estimate
from boundfor.models.learner import Learner, Seen
from boundfor.models.recipe import BaseRecipe
from boundfor.models.report import Cell, Table
from boundfor.tracks.fix import columns


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    arch: str = "median"
    """median or mean."""
    architectures = ("median", "mean")


class Compass:
    task = "northbound"

    def __init__(self, bundle):
        self.name, self.lat = bundle.name, bundle.manifest["lat"]

    def due(self, origin_ms, before, fix):
        return True

    def answer(self, requests):
        return [{"north": bool(columns(fixes)[1][-1] < self.lat)} for fixes in requests.fixes]


@dataclass
class Findings:
    accuracy: dict
    title, notes = "Northbound", ("Asked at each trip's start.",)

    def as_json(self):
        return {name: found._asdict() for name, found in self.accuracy.items()}

    def tables(self):
        rows = [[Cell(name), Cell.of(found, ".0%")] for name, found in self.accuracy.items()]
        return [Table("Right", ["", "accuracy"], rows)]

    sections = tables


def gather(data, recipe=None, *, least_fixes: int = 2):
    """Learn where trips end.

    Parameters
    ----------
    least_fixes
        Shorter trips are left out.
    """
    return np.array([(t.ts_ms[0], t.lat[0], t.lat[-1]) for t in data.trips() if len(t.lat) >= least_fixes])


def score(data, history, trial):
    trips = gather(data)
    _, start, end = trips[trial.unseen(trips)].T
    right = np.array([(start < Compass(bundle).lat) == (start < end) for bundle in trial.bundles], float)
    return Findings(dict(zip([bundle.name for bundle in trial.bundles], estimate(right), strict=True)))


LEARNER = Learner(
    recipe=Recipe,
    gather=gather,
    fit=lambda trips, run: ({"lat": float(getattr(np, run.recipe.arch)(trips[:, 2])), "trips": len(trips)}, {}),
    record=lambda trips: {"starts": trips[:, 0]},
    recognise=lambda trips, record: Seen(np.isin(trips[:, 0], record["starts"])),
    score=score,
)
