"""Runs docs/python.md from top to bottom."""

import re
from pathlib import Path

import matplotlib

from tests.api.test_api import frame_of
from tests.models.fleets import later_trips, make_trips

PAGE = Path(__file__).parents[2] / "docs/python.md"
PARIS = (48.85, 2.35)


def test_its_examples_run(tmp_path, monkeypatch, capsys):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    plot, live, training = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    exec(plot, names := {})
    assert len(names["said"]) == 20 and names["last"]["destination.lon"] < -8.62
    assert (tmp_path / "prediction.png").read_bytes().startswith(b"\x89PNG")
    exec(live, names)
    assert capsys.readouterr().out.count("cab-7 41.") == 20

    names["history"], names["later"] = frame_of(make_trips(210, 0, PARIS)), frame_of(later_trips(10, centre=PARIS))
    exec(training.replace('out="paris"', 'out="paris", epochs=1'), names)
    assert "'value'" in capsys.readouterr().out and "<img" in (tmp_path / "paris.html").read_text()
    assert [round(lat) for lat in names["table"].flatten()["destination.lat"].to_pylist()] == [49] * 10
