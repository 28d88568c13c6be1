"""The pages that `make docs` writes."""

import json

import pytest
from jsonschema import Draft202012Validator

from docs.generate import DOCS, pages
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import drive


def test_they_are_current():
    fresh = pages()
    stale = [path for path, text in fresh.items() if (DOCS / path).read_text("utf-8") != text]
    assert stale == [], "run `make docs`"
    assert {f"schemas/{path.name}" for path in (DOCS / "schemas").iterdir()} <= fresh.keys()


@pytest.mark.parametrize(
    "wrong",
    [{"schema": 2}, {"run": None}, {"lat": 91}, {"eta_s": 1.5}, {"eta_80_s": [1]}, {"destination": {"lat": 1}}],
)
def test_a_schema_allows_new_fields_but_nothing_that_a_worker_never_writes(wrong):
    validator = Draft202012Validator(json.loads((DOCS / "schemas/gps.predictions.json").read_text()))
    (message,) = Rig().feed(keyed(drive(1))).messages("predictions")
    assert (validator.is_valid(message | {"later": 1}), validator.is_valid(message | wrong)) == (True, False)
