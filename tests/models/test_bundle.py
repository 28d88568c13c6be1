import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from boundfor.messages.errors import BoundforError
from boundfor.models import bundle as bundles
from boundfor.models.bundle import SHIPPED, load_predictor, open_bundle, write_bundle


def write(path, value=1):
    return write_bundle(path, "tides", "test", {}, {"weights": {"x": np.full(3, value)}})


def edit_manifest(**changes):
    def edit(path):
        file = path / "bundle.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    return edit


def flip_a_bit(path):
    content = bytearray((path / "weights.safetensors").read_bytes())
    content[-5] ^= 1
    (path / "weights.safetensors").write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda path: (path / "bundle.json").unlink(), "not a model bundle"),
        (lambda path: (path / "bundle.json").write_bytes(b"\xff{"), "cannot be read"),
        (lambda path: (path / "bundle.json").write_text("[]"), "cannot be read"),
        (lambda path: (path / "ledger.safetensors").unlink(), "ledger.safetensors is missing"),
        (flip_a_bit, "weights.safetensors does not match its checksum"),
        (edit_manifest(cadence_s=30), "bundle.json does not match its checksum"),
        (edit_manifest(format=2), "upgrade boundfor"),
        (write, "task 'tides'"),
    ],
)
def test_a_bundle_that_cannot_be_served_gets_one_clear_line(tmp_path, damage, message):
    path = shutil.copytree(SHIPPED, tmp_path / "model")
    damage(path)
    with pytest.raises(BoundforError, match=message) as caught:
        load_predictor(path)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("is_bundle", [False, True])
def test_a_folder_with_a_users_file_is_never_replaced(tmp_path, is_bundle):
    if is_bundle:
        write(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(BoundforError, match="--out"):
        write(tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_failed_write_leaves_the_old_bundle_and_a_good_one_replaces_it(tmp_path, monkeypatch):
    def full_disk(path, content):
        raise OSError("no space left")

    old = write(tmp_path / "model")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr(bundles, "write_durably", full_disk)
        write(tmp_path / "model", 2)
    assert open_bundle(tmp_path / "model").part("weights")["x"][0] == 1
    assert write(tmp_path / "model", 2).name != old.name
    assert open_bundle(tmp_path / "model").part("weights")["x"][0] == 2
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_bundle_holds_no_vehicle_or_caller_id(trained):
    assert len(trained().part("tables")["hashes"]) == 7 + 3
    for file in trained().path.iterdir():
        assert b"cab-1" not in file.read_bytes() and b"caller-1" not in file.read_bytes()


def test_the_shipped_bundle_is_small_and_credits_its_data():
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) <= 10_000_000
    assert "CC BY 4.0" in open_bundle(SHIPPED).manifest["credit"]


def test_serving_loads_no_library_that_only_training_and_reports_need():
    script = """
import sys
from boundfor.models.bundle import SHIPPED, load_predictor, load_streets
load_streets(SHIPPED)
assert "torch" not in sys.modules
load_predictor(SHIPPED)
print(*{"matplotlib", "pyarrow", "scipy.optimize", "scipy.sparse", "scipy.spatial"} & set(sys.modules), end="")
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout == b""


def test_a_name_and_a_credit_that_were_typed_in_an_ascii_locale_keep_their_accents(tmp_path):
    typed = "Évora".encode().decode("ascii", "surrogateescape")
    bundle = write_bundle(tmp_path / "bundle", "tides", typed, {"credit": typed}, {})
    assert (bundle.manifest["label"], bundle.manifest["credit"]) == ("Évora", "Évora")
