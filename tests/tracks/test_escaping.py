from itertools import product

import pytest

from boundfor.tracks.escaping import escape_bad_bytes


@pytest.mark.parametrize("name", ["", "cab-7", "São", "北京", "S\\xe3o", "S%E3o", "S\ufffdo"])
def test_good_text_is_unchanged(name):
    assert escape_bad_bytes(name) == escape_bad_bytes(name.encode()) == name


def test_different_bytes_give_different_valid_text():
    pieces = [b"\xe3", b"\xe9", b"\xef\xbf", b"\xbd", b"\xed\xa0\x80", "ã".encode(), b"E", b"3", b"EF", b"BF", b"BD"]
    names = {b"".join(chosen) for length in range(5) for chosen in product(pieces, repeat=length)}
    assert len({escape_bad_bytes(name).encode() for name in names}) == len(names)
