"""A trained destination model, and its form in a bundle."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from boundfor.models.bundle import Arrays, Bundle
from boundfor.models.destination.area import Area
from boundfor.models.destination.context import Vocabulary
from boundfor.models.destination.hse import Hse
from boundfor.models.destination.hse_paper import GridOnly, HsePaper, QuadtreeOnly
from boundfor.models.destination.mlp import KaggleMlp
from boundfor.models.destination.network import Network, Setting
from boundfor.models.destination.tmm_lstm import Lstm, TmmLstm
from boundfor.models.weights import restore, stored_weights
from boundfor.tracks.errors import BoundforError

ARCHITECTURES: dict[str, type[Network]] = {
    "hse": Hse,
    "hse-paper": HsePaper,
    "hse-paper-grid": GridOnly,
    "hse-paper-quadtree": QuadtreeOnly,
    "tmm-lstm": TmmLstm,
    "lstm": Lstm,
    "mlp": KaggleMlp,
}


@dataclass(frozen=True)
class Calibration:
    """Factors on the network's own radius and on the two ends of its arrival interval."""

    radius: float
    early: float
    late: float


@dataclass(frozen=True)
class Model:
    arch: str
    cadence_s: int
    network: Network
    vocabulary: Vocabulary
    calibration: Calibration

    def facts(self) -> dict[str, Any]:
        setting = self.network.setting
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
        setting = self.network.setting
        tables: Arrays = {
            "candidates": setting.candidates,
            "cover": np.array(setting.area.cover, np.int64),
            "hashes": np.array(self.vocabulary.hashes, np.uint32),
        }
        return {"weights": stored_weights(self.network), "tables": tables}

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        facts, tables = bundle.manifest, bundle.part("tables")
        if facts["arch"] not in ARCHITECTURES:
            raise BoundforError(f"the bundle {bundle.path} has the architecture {facts['arch']!r}: upgrade boundfor")
        vocabulary = Vocabulary(facts["timezone"], facts["meta_fields"], tables["hashes"].tolist())
        area = Area(**facts["area"], cover=tables["cover"].tolist())
        trips = facts["training"]["fitted_trips"]
        setting = Setting(area, tables["candidates"], vocabulary.rows, facts["typical_ticks"], facts["q2"], trips)
        network, weights = ARCHITECTURES[facts["arch"]].restored(setting, bundle.part("weights"))
        restore(network, bundle, weights)
        return cls(facts["arch"], facts["cadence_s"], network, vocabulary, Calibration(**facts["calibration"]))
