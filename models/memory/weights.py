"""Loads the two networks' weights from a bundle, lined up by name with the features that this version works out."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import MEMORY_PART, Arrays, Bundle
from boundfor.models.memory.features import TOLD_TRIP_NAMES, TOLD_VOTE_NAMES, TRIP_NAMES, VOTE_NAMES
from boundfor.models.memory.network import FEATURE_LAYERS, LAYERS, TOLD_LAYERS

# A manifest's "features": for each part of the bundle, the names of each field's features in the order of its weights.
FEATURES = {
    "weights": {"trip": TRIP_NAMES, "votes": VOTE_NAMES},
    "told": {"trip": TOLD_TRIP_NAMES, "votes": TOLD_VOTE_NAMES},
}
_LAYERS = {"weights": LAYERS, "told": TOLD_LAYERS}
# The same for bundles that were written before manifests listed their features. This file must never change.
_UNLISTED_FEATURES = Path(__file__).with_name("unlisted-features.json")


def load_weights(bundle: Bundle, part: str) -> Arrays:
    """One network's weights. A feature that the bundle was not trained on gets a weight of zero."""
    listed = bundle.manifest.get("features") or json.loads(_UNLISTED_FEATURES.read_bytes())
    weights = bundle.part(MEMORY_PART if part == "weights" and not bundle.is_place_free else part)
    for layer, field in FEATURE_LAYERS.items():
        trained_on = listed[part][field]
        wanted = FEATURES[part][field]
        unknown = [name for name in trained_on if name not in wanted]
        if unknown:
            raise BoundforError(
                f"the bundle {bundle.path} uses the feature {unknown[0]!r}, which this version lacks: "
                "upgrade boundfor, or train it again"
            )
        inputs, outputs = _LAYERS[part][layer]
        if weights[layer].shape != (inputs - len(wanted) + len(trained_on), outputs):
            raise bundle.mismatch()
        weights[layer] = _lined_up(weights[layer], trained_on, wanted)
    return weights


def lists_features(bundle: Bundle) -> bool:
    return "features" in bundle.manifest


def _lined_up(matrix: NDArray[np.float32], trained_on: Sequence[str], wanted: Sequence[str]) -> NDArray[np.float32]:
    """A matrix whose last rows are for the `wanted` features, from one whose last rows are for those `trained_on`."""
    first = len(matrix) - len(trained_on)
    rows = dict(zip(trained_on, matrix[first:], strict=True))
    zeros = np.zeros(matrix.shape[1], matrix.dtype)
    return np.vstack([matrix[:first], *(rows.get(name, zeros) for name in wanted)])
