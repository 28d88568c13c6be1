from collections import Counter
from datetime import datetime
from functools import partial
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import orjson
import pytest
import torch

from benchmarks.robustness import synthetic
from boundfor.cli.evaluate import evaluate
from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import load_model, open_bundle
from boundfor.models.exit_station.corpus import Corpus
from boundfor.models.exit_station.gcn_gru import GCNGRU, GRU, JOURNEYS
from boundfor.models.exit_station.graph import Graph
from boundfor.models.exit_station.predictor import ARCHITECTURES
from boundfor.models.exit_station.tap_ins import Batch, Batches, local_time
from boundfor.models.weights import stored_weights
from boundfor.replay.reading import Reading
from boundfor.replay.transit.journeys import TapFiles
from boundfor.tracks.transit.history import MAX_ROWS
from boundfor.tracks.transit.network import StationNetwork
from tests.transit.commuters import DAY, MONDAY, STATIONS, Rig, journeys, keyed, taps_of, train, write_journeys

LATER = journeys(days=range(20, 24)) + journeys(10, range(20, 24), seed=1)
LINE = Graph.of(StationNetwork({(a, b) for a, b in zip("abcdefgh", "bcdefghi", strict=True)}), ())


def scores(capsys, *paths, **options):
    capsys.readouterr()
    evaluate(*paths, json=True, **options)
    return orjson.loads(capsys.readouterr().out)


def test_evaluate_scores_later_journeys_from_their_pasts_however_the_files_are_given(model, tmp_path, capsys):
    later = write_journeys(tmp_path / "later.csv", LATER)
    earlier = model.with_name("train.csv")
    found = scores(capsys, later, model=(model,), history=(earlier,), limit=5, report=tmp_path / "report.html")
    assert found == scores(capsys, earlier, later, model=(model,))
    ours, markov, commonest = found["results"]
    counts = {group["earlier"]: group["journeys"] for group in ours["by_history"] if group["journeys"]}
    assert counts == {"20 or more": 240, "all": 320, "0": 10, "1-4": 40, "5-19": 30, "20-49": 240}
    assert min(ours["top1"]["value"], markov["top1"]["value"]) > 0.8 > 0.5 > commonest["top1"]["value"]
    assert (tmp_path / "report.html").read_text().count("<img") == 2
    with pytest.raises(BoundforError, match="trained on"):
        evaluate(earlier, model=(model,))


def test_training_sees_the_same_pasts_as_the_worker(predictor, tmp_path):
    rows = journeys(2, [*range(60), *range(230, 245)])
    rows = [(*row[:3], "", "") if number % 9 == 0 else row for number, row in enumerate(rows)]
    log = TapFiles(Reading(), {}).read([write_journeys(tmp_path / "j.csv", rows)])
    corpus = Corpus.gather(log, Counter())
    batch = Batches(corpus.tap_ins, predictor.graph.numbering(corpus.stations), predictor.timezone)[:]
    served = {message["ts"]: message for message in Rig(predictor).feed(log).messages()}
    served = [served[ts] for ts in corpus.tap_ins.ts.tolist()]
    assert batch.held.sum(1).tolist() == [message["journeys"] for message in served]
    chances = [[each["probability"] for each in message["candidates"]] for message in served]
    assert np.allclose(predictor.rank(batch)[0], chances, atol=0.001)


def test_raw_taps_make_the_same_examples_as_journeys(tmp_path):
    taps = tmp_path / "taps.jsonl"
    taps.write_bytes(b"\n".join(value for _, value in keyed(taps_of(LATER))))
    examples = []
    for path in (taps, write_journeys(tmp_path / "j.csv", LATER)):
        corpus = Corpus.gather(TapFiles(Reading(), {}).read([path]), Counter())
        names = np.array(["", "", *corpus.stations.codes])
        examples.append(sorted(zip(corpus.tap_ins.ts, names[corpus.destination], corpus.earlier(), strict=True)))
    assert examples[0] == examples[1]
    assert len(examples[0]) == len(LATER)


def test_a_bundle_names_no_rider(model):
    assert not any(b"card-" in file.read_bytes() for file in model.iterdir())


def going_back(riders=200, days=6):
    """Each rider enters anywhere, and leaves where the journey before began."""
    entries = np.random.default_rng(0).choice(STATIONS, (riders, days + 1))
    return [
        (f"card-{rider}", origin, MONDAY + day * DAY, before, MONDAY + day * DAY + 600)
        for rider, stations in enumerate(entries)
        for day, (before, origin) in enumerate(pairwise(stations))
    ]


@pytest.mark.parametrize("arch", ["votes", "gcn-gru", "gru"])
def test_every_network_learns_a_rule_that_the_riders_usual_exit_misses_and_says_so(arch, tmp_path, capsys):
    verdict = open_bundle(train(tmp_path, going_back(), arch=arch, epochs=1.5)).manifest["verdict"]
    assert verdict["score"] > 0.7 > 0.25 > max(verdict["baselines"].values())  # one in six has no journey before
    assert verdict["curve"] and "On 120 journeys held out" in capsys.readouterr().err


def test_held_out_journeys_are_counted_only_after_the_verdict_and_too_few_give_none(tmp_path):
    rows = [(f"card-{k}", f"s{k % 40}", MONDAY, f"out{k // 40}", MONDAY + 600) for k in range(1000)]  # no pair twice
    bundle = open_bundle(train(tmp_path, rows, arch="markov"))
    verdict = bundle.manifest["verdict"]
    assert (verdict["score"], verdict["baselines"], verdict["ended"]) == (0, {"the commonest exit": 0}, None)
    assert bundle.part("tables")["flows"].sum() == 1000
    assert open_bundle(train(tmp_path, rows[:999], arch="markov")).manifest["verdict"] is None


@pytest.mark.parametrize(("arch", "network"), [("gru", GRU), ("gcn-gru", GCNGRU)])
def test_a_gru_with_a_narrower_dense_layer_still_loads(arch, network, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(ARCHITECTURES, arch, partial(network, dense=128))
        bundle = open_bundle(train(tmp_path, arch=arch, epochs=0.05))
    loaded = stored_weights(load_model(bundle).network)
    assert all(np.array_equal(loaded[name], weights) for name, weights in bundle.part("weights").items())


def test_the_graph_convolutions_reach_two_stops_and_no_further():
    past = torch.zeros(1, MAX_ROWS, dtype=torch.long)
    held = past.bool()
    origins = past.clone()
    destinations = past.clone()
    held[0, 0] = True
    origins[0, 0] = 1
    destinations[0, 0] = 1
    reach = GCNGRU(LINE).reach(Batch(torch.tensor([9]), past[:, 0], held, origins, destinations, past, past))[0]
    assert reach[:, 0].nonzero().flatten().tolist() == [1, 2, 3, 7, 8, 9]
    assert torch.allclose(reach.sum(0), torch.ones(2))


def test_synthetic_riders_board_beside_one_of_two_habits_and_keep_its_exit():
    batch, exits = synthetic(LINE, 50, np.random.default_rng(0))
    for entry, origins, destinations, exit_ in zip(batch.origin, batch.origins, batch.destinations, exits, strict=True):
        pairs = Counter(zip(origins[:JOURNEYS].tolist(), destinations[:JOURNEYS].tolist(), strict=True))
        assert (list(pairs.values()), len(set(origins[:JOURNEYS].tolist()))) == ([JOURNEYS // 4] * 4, 4)
        assert entry not in origins
        assert any(abs(origin - entry) == 1 and destination == exit_ for origin, destination in pairs)


def test_places_alone_join_near_neighbours_and_too_little_data_is_refused(tmp_path):
    places = {name: (41 + 0.01 * number**1.1, -8.0) for number, name in enumerate("abcdefghij")}
    adjacency = Graph.of(StationNetwork(places=places), ["unplaced"]).adjacency().toarray()
    assert (adjacency[1].nonzero()[0].tolist(), adjacency[-1].sum()) == ([2, 3, 4, 5], 0)
    with pytest.raises(BoundforError, match="100 journeys or more"):
        train(tmp_path, journeys(3, range(3)))


@pytest.mark.parametrize("zone", ["America/Mexico_City", "Australia/Lord_Howe", "UTC"])
def test_local_time_follows_the_clock_changes(zone):
    ts = np.arange(1_451_606_400, 1_483_228_800, 1799)
    offsets = [datetime.fromtimestamp(moment, ZoneInfo(zone)).utcoffset().total_seconds() for moment in ts.tolist()]
    assert (local_time(ts, zone) - ts).tolist() == offsets
