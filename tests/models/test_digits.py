"""Numbers written by compiled code read back as the rounded numbers."""

import numpy as np
import orjson
import pytest

from boundfor.models.compiling.digits import Field, LineWriter

EDGES = [0, 1, -1, 10, 100, 0.5, -0.5, 1e-7, -1e-7, -1e-9, 0.99999999, -179.9999999, 4_102_444_799.999]


def lines(fields, numbers, counts):
    return LineWriter(fields).lines(np.array(numbers, float), np.array(counts))


@pytest.mark.parametrize("decimals", [0, 3, 4, 6, 7])
def test_any_number_is_json_for_itself_rounded(decimals):
    rng = np.random.default_rng(0)
    numbers = np.append(EDGES[:-1], rng.normal(size=2000) * 10.0 ** rng.integers(-8, 7, 2000))
    written = lines([Field(b"", decimals)], numbers[:, None], [1] * len(numbers))
    assert list(map(orjson.loads, written)) == numbers.round(decimals).tolist()


def test_a_line_has_its_first_fields_and_no_needless_zeros():
    fields = [Field(b"ts=", 3), Field(b" p=", 4, 1), Field(b" id=")]
    numbers = [[EDGES[-1], 1, 2**53], [1500, 0.025, 7], [0.5, 0, 0]]
    wanted = [b"ts=4102444799.999 p=1.0 id=9007199254740992", b"ts=1500 p=0.025", b"ts=0.5"]
    assert lines(fields, numbers, [3, 2, 1]) == wanted


def test_a_table_of_another_width_is_refused():
    with pytest.raises(IndexError):
        lines([Field(b"")], [[1, 2]], [1])
