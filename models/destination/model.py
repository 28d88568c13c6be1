"""A trained destination model, and its form in a bundle."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from boundfor.models.bundle import Arrays, Bundle
from boundfor.models.destination.area import Area, Points
from boundfor.models.destination.context import Vocabulary

FLOAT32_REACH_M = 100_000  # with candidates further out, its rounding would let batching move an answer by over 1 m


@dataclass(frozen=True)
class Setting:
    """All that a network is built from."""

    area: Area
    candidates: Points
    context_rows: int  # of the vocabulary
    typical_ticks: int  # of the median trip
    q2: int  # levels of hse-paper's quadtree inside a region
    trips: int  # that it is fitted on


@dataclass(frozen=True)
class Calibration:
    """Factors on the network's own radius and on the two ends of its arrival interval."""

    radius: float
    early: float
    late: float


@dataclass(frozen=True)
class Model:
    """All that serving needs of a bundle, with no torch in it."""

    arch: str
    cadence_s: int
    setting: Setting
    weights: Arrays
    vocabulary: Vocabulary
    calibration: Calibration

    @property
    def floats(self) -> type[np.floating[Any]]:
        """The precision in which it is served."""
        reach_m = np.hypot(*self.setting.candidates.T).max() * self.setting.area.unit_m
        return np.float64 if reach_m > FLOAT32_REACH_M else np.float32

    def facts(self) -> dict[str, Any]:
        """What it puts in a bundle's manifest."""
        setting = self.setting
        return {
            "arch": self.arch,
            "cadence_s": self.cadence_s,
            "timezone": self.vocabulary.timezone,
            "meta_fields": self.vocabulary.fields,
            "area": {name: value for name, value in asdict(setting.area).items() if name != "cover"},
            "q2": setting.q2,
            "typical_ticks": setting.typical_ticks,
            "calibration": asdict(self.calibration),
        }

    def parts(self) -> dict[str, Arrays]:
        """What it puts in a bundle's files."""
        tables: Arrays = {
            "candidates": self.setting.candidates,
            "cover": np.array(self.setting.area.cover, np.int64),
            "hashes": np.array(self.vocabulary.hashes, np.uint32),
        }
        return {"weights": self.weights, "tables": tables}

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        facts = bundle.manifest
        tables = bundle.part("tables")
        vocabulary = Vocabulary(facts["timezone"], facts["meta_fields"], tables["hashes"].tolist())
        area = Area(**facts["area"], cover=tables["cover"].tolist())
        trips = facts["training"]["fitted_trips"]
        setting = Setting(area, tables["candidates"], vocabulary.rows, facts["typical_ticks"], facts["q2"], trips)
        calibration = Calibration(**facts["calibration"])
        return cls(facts["arch"], facts["cadence_s"], setting, bundle.part("weights"), vocabulary, calibration)
