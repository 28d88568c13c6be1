"""Memory's weights are matched to its features by name."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import open_bundle, write_bundle
from boundfor.models.memory import weights
from boundfor.models.memory.network import FEATURE_LAYERS, forward, forward_told
from boundfor.models.memory.own import OwnMemory
from boundfor.models.memory.predictor import SHIPPED, MemoryPredictor, Questions
from boundfor.models.memory.record import remember
from boundfor.models.memory.served import ServedNetwork
from boundfor.models.memory.shared import SharedMemory
from boundfor.models.memory.sketch import packed
from boundfor.models.memory.weights import FEATURES, load_weights
from tests.models.commuters import HOME, WORK, drive

UNLISTED = Path(weights.__file__).with_name("unlisted-features.json")
FIELDS = [(part, field) for part, fields in FEATURES.items() for field in fields]


def shipped():
    """The shipped bundle's feature names and weights, to be changed."""
    bundle = open_bundle(SHIPPED)
    return bundle.manifest["features"], {part: bundle.part(part) for part in FEATURES}


def with_features(features, parts, part, field, numbers):
    """Keeps only these of a field's features, in this order, both in the names and in the weights."""
    names = features[part][field]
    features[part][field] = [names[number] for number in numbers]
    for layer in layers_reading(field):
        matrix = parts[part][layer]
        parts[part][layer] = np.vstack([matrix[: -len(names)], matrix[-len(names) :][numbers]])


def layers_reading(field):
    return [layer for layer, its_field in FEATURE_LAYERS.items() if its_field == field]


def written(folder, parts, **facts):
    return write_bundle(folder / "bundle", "destination", "other", {"arch": "memory", **facts}, parts)


def answers(path):
    own = OwnMemory("a", [remember(drive("a", day, HOME, WORK)) for day in range(5)])
    trip = drive("a", 6, HOME, WORK)
    predictor = MemoryPredictor(None, path=path)
    predictor.ask(own, packed(trip), 0, 10)
    predictor.ask(own, packed(trip), 0, 10, told=(trip.lat[-1], trip.lon[-1]))
    return predictor.answers().tobytes()


def test_the_shipped_weights_were_trained_on_every_feature_and_credit_their_data():
    manifest = open_bundle(SHIPPED).manifest
    assert manifest["features"] == json.loads(json.dumps(FEATURES))
    notice = (SHIPPED.parent / "NOTICE.md").read_text().lower()
    for source in ("Taxi Service Trajectory", "Vehicle Energy Dataset", "CapMetrics", "Tracktable", "KTMB"):
        assert source in manifest["credit"] and source.lower() in notice


def test_the_order_of_a_bundles_features_changes_no_answer(tmp_path):
    rng = np.random.default_rng(0)
    features, parts = shipped()
    for part, field in FIELDS:
        with_features(features, parts, part, field, rng.permutation(len(features[part][field])))
    assert answers(written(tmp_path, parts, features=features).path) == answers(SHIPPED)


def test_a_bundle_that_lists_no_features_has_the_order_of_the_release_that_wrote_it(tmp_path):
    assert hashlib.sha256(UNLISTED.read_bytes()).hexdigest().startswith("30b4800c12038f15")
    unlisted = json.loads(UNLISTED.read_bytes())
    features, parts = shipped()
    for part, field in FIELDS:
        numbers = [features[part][field].index(name) for name in unlisted[part][field]]
        with_features(features, parts, part, field, numbers)
    old = written(tmp_path / "old", parts)
    listed = written(tmp_path, parts, features=features)
    for part in FEATURES:
        expected = load_weights(listed, part)
        assert all(np.array_equal(matrix, expected[layer]) for layer, matrix in load_weights(old, part).items())


@pytest.mark.parametrize(("part", "field"), FIELDS)
def test_a_feature_that_a_bundle_lacks_has_no_weight(tmp_path, part, field):
    features, parts = shipped()
    lacking = features[part][field][3]
    with_features(features, parts, part, field, np.delete(np.arange(len(features[part][field])), 3))
    loaded = load_weights(written(tmp_path, parts, features=features), part)

    expected = load_weights(open_bundle(SHIPPED), part)
    names = FEATURES[part][field]
    for layer in layers_reading(field):
        expected[layer][names.index(lacking) - len(names)] = 0
    assert all(np.array_equal(loaded[name], expected[name]) for name in expected)


def test_a_feature_that_this_version_lacks_is_refused_by_name(tmp_path):
    features, parts = shipped()
    features["told"]["votes"][0] = "phase_of_the_moon"
    with pytest.raises(BoundforError, match=r"phase_of_the_moon.*upgrade boundfor"):
        MemoryPredictor(None, path=written(tmp_path, parts, features=features).path)


def test_weights_that_do_not_fit_their_names_are_refused(tmp_path):
    features, parts = shipped()
    features["weights"]["trip"].pop()
    with pytest.raises(BoundforError, match="train it again"):
        MemoryPredictor(None, path=written(tmp_path, parts, features=features).path)


def test_every_named_feature_is_worked_out():
    """Rows are used again, so a feature that nothing wrote would keep whatever was there."""
    own = OwnMemory("a", [remember(drive("a", 0, HOME, WORK))])
    trip = drive("a", 1, HOME, WORK)
    described = []
    for stale in (1, 2):
        questions = Questions(1)
        arrays = [rows[field] for rows in (questions.rows, questions.tolds) for field in ("trip", "votes")]
        for array in arrays:
            array[:] = stale
        questions.add(own, SharedMemory(0), 2**32, packed(trip), 0, 10, told=(trip.lat[-1], trip.lon[-1]))
        described.append([array.tolist() for array in arrays])
    assert described[0] == described[1]


@pytest.mark.parametrize(("part", "network", "rows"), [("weights", forward, "rows"), ("told", forward_told, "tolds")])
def test_the_served_graphs_are_the_networks(part, network, rows):
    """If this fails, run `make graphs`."""
    own = OwnMemory("a", [remember(drive("a", day, HOME, WORK)) for day in range(3)])
    trip = drive("a", 3, HOME, WORK)
    questions = Questions(10)
    for stop in range(1, 11):
        questions.add(own if stop % 3 else None, None, 2**32, packed(trip), 0, stop, told=(trip.lat[-1], trip.lon[-1]))
    bundle = open_bundle(SHIPPED)
    mixture, corrections = ServedNetwork(bundle, part)(getattr(questions, rows))
    wanted_mixture, wanted_corrections = network(np, load_weights(bundle, part), getattr(questions, rows))
    np.testing.assert_allclose(mixture, wanted_mixture, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(corrections, wanted_corrections, atol=1e-4)
