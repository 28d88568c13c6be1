import pytest

from boundfor.stream.runtime import watermarks


@pytest.fixture(params=["direct", "relayed"])
def either_way_of_telling(request, monkeypatch):
    """Has even a few homes tell their watermarks through the relay, in a second run of the test."""
    if request.param == "relayed":
        monkeypatch.setattr(watermarks, "_MOST_DIRECT", 1)
