"""A model for each task of the pings, made once for all the tests of a process."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

from boundfor.models.bundle import SHIPPED
from tests.models.cell_fleets import cell_bundle
from tests.models.mode_fleets import mode_bundle


@cache
def small_bundles():
    folder = Path(tempfile.mkdtemp(prefix="bundles-"))
    atexit.register(shutil.rmtree, folder)
    return SHIPPED, mode_bundle(folder / "mode"), cell_bundle(folder)
