"""Bundles that commit 648e52c wrote still open, and answer as they did."""

import json
import shutil

import numpy as np
import pytest

from boundfor.tracks.geo.distances import haversine_m
from tests.models.release_648e52c.asking import FOLDER, INPUTS, own_answers, served_answers

IN_DEGREES = {"destination", "lat", "lon"}


def released(name, folder):
    """The bundle, and what the release said with it."""
    shutil.unpack_archive(FOLDER / f"{name}.zip", folder)
    return folder, json.loads((FOLDER / f"{name}.json").read_text())


def but_for_rounding(value, field=None):
    """Allows for another processor's arithmetic: a metre in a place, and the last of four decimals elsewhere."""
    if isinstance(value, dict):
        return {name: but_for_rounding(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [but_for_rounding(item, field) for item in value]
    if not isinstance(value, float):
        return value
    return pytest.approx(value, abs=1e-5) if field in IN_DEGREES else pytest.approx(value, rel=1e-4, abs=1.5e-4)


def served_then_and_now(name, folder):
    path, then = released(name, folder)
    pairs = list(zip(then["served"], served_answers(name, path), strict=True))
    assert pairs
    for old, new in pairs:
        assert new["model"] == old["model"]
    return pairs


@pytest.mark.parametrize("name", INPUTS)
def test_the_model_itself_answers_as_it_did(name, tmp_path):
    path, then = released(name, tmp_path)
    now = own_answers(name, path)
    if name == "destination":  # a region's chance is now that of the candidates in it, and was another layer's output
        assert min(np.subtract(now["region_probability"], [best for best, *_ in now["candidate_probabilities"]])) > -0.1
        del now["region_probability"], then["own"]["region_probability"]
    assert now == but_for_rounding(then["own"])


# Cleaning, memory and mixing may change what `predict` says, so the tests below ask only for the same gist.


@pytest.mark.parametrize("name", ["destination", "memory"])
def test_predict_gives_about_the_same_place_and_time(name, tmp_path):
    for old, new in served_then_and_now(name, tmp_path):
        was = old["destination"]
        now = new["destination"]
        assert haversine_m(was["lat"], was["lon"], now["lat"], now["lon"]) < 600  # the stands are over 2 km apart
        assert new["eta_s"] == pytest.approx(old["eta_s"], rel=0.5)


def test_predict_gives_the_same_mode(tmp_path):
    for old, new in served_then_and_now("mode", tmp_path):
        assert new["mode"] == old["mode"]


@pytest.mark.parametrize(("name", "field"), [("next-cell", "cell"), ("exit-station", "station")])
def test_predict_gives_the_same_best_candidate(name, field, tmp_path):
    for old, new in served_then_and_now(name, tmp_path):
        assert new["candidates"][0][field] == old["candidates"][0][field]
