import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boundfor.tracks.geo.geohash import CELL_DEGREES, cell_of, centres, exists, names, wrapped


def halving(lat, lon):
    """The geohash as it is defined: halve the map thirty times, longitude first."""
    point = (lon, lat)
    low = [-180.0, -90.0]
    high = [180.0, 90.0]
    bits = ""
    for axis in (0, 1) * 15:
        middle = (low[axis] + high[axis]) / 2
        if point[axis] >= middle:
            low[axis] = middle
            bits += "1"
        else:
            high[axis] = middle
            bits += "0"
    return "".join("0123456789bcdefghjkmnpqrstuvwxyz"[int(bits[at : at + 5], 2)] for at in range(0, 30, 5))


@pytest.mark.parametrize(
    ("lat", "lon", "name"),
    [(57.64911, 10.40744, "u4pruy"), (0, 0, "s00000"), (90, 180, "zzzzzz"), (-90, -180, "000000")],
)
def test_known_places_have_their_names(lat, lon, name):
    assert names(np.array(cell_of(round(lat * 1e7), round(lon * 1e7)))) == name


@settings(derandomize=True, deadline=None)
@given(st.integers(-900_000_000, 900_000_000), st.integers(-1_800_000_000, 1_800_000_000))
def test_a_fix_lies_in_the_cell_that_halving_finds(lat, lon):
    cells = np.stack(cell_of(np.array([lat]), np.array([lon])), axis=1)
    assert tuple(cells[0]) == cell_of(lat, lon)
    assert names(cells).tolist() == [halving(lat / 1e7, lon / 1e7)]
    assert (np.abs(centres(cells) - (lat / 1e7, lon / 1e7)) <= CELL_DEGREES / 2 + 1e-9).all()


def test_cells_adjoin_across_the_180th_meridian_but_not_across_a_pole():
    west, east = (np.array(cell_of(899_999_999, lon)) for lon in (1_799_999_999, -1_799_999_999))
    assert wrapped(east - west).tolist() == [0, 1]
    assert exists(west + np.array([[0, 0], [1, 0]])).tolist() == [True, False]
