import random

from boundfor.replay.sites import read_sites
from boundfor.stream.dashboard.common_ends import MAX_SITES, CommonEnds

STATION = 41.149, -8.585
AIRPORT = 41.237, -8.670


def around(place, count, rng):
    return [(place[0] + rng.gauss(0, 0.0003), place[1] + rng.gauss(0, 0.0003)) for _ in range(count)]


def test_the_commonest_ends_become_sites_that_keep_their_names_and_that_a_worker_can_read(tmp_path):
    rng = random.Random(0)
    common = CommonEnds(tmp_path / "ends.csv")
    lone = [(41 + n / 100, -8) for n in range(30)]
    common.learn([])
    common.learn(lone)
    assert (common.sites.names, list(tmp_path.iterdir())) == ([], [])

    ends = lone + around(STATION, 4, rng)
    common.learn(ends)
    assert (common.sites.names, common.sites.at(*STATION)) == (["Place 1"], "Place 1")

    common.learn(ends + lone + around(STATION, 3, rng) + around(AIRPORT, 9, rng))
    written = read_sites(tmp_path / "ends.csv")
    assert (written.at(*STATION), written.at(*AIRPORT), len(written)) == ("Place 1", "Place 2", MAX_SITES)
