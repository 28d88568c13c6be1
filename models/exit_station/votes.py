"""The default model: each of a rider's journeys votes for its two ends, with weights that are learned."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.exit_station.graph import Graph, spread
from boundfor.models.exit_station.tap_ins import Batch, hour_of, weekday_of
from boundfor.tracks.transit.history import DAY_S, MAX_ROWS

BALLOTS = 4  # ways of weighing a journey, for each of its ends
WIDTH = 48
TALLY_WIDTH = 32
EMBEDDING = 32
_RELATIONS = 9
_TRAITS = 19
_SITUATION = 6
_DAWN_S = 4 * 3600  # a rider's day begins here, not at midnight


class Votes(nn.Module):
    """The votes for a station are tallied with what riders at large do, which alone serves a first-time rider."""

    journeys = 1_400_000
    batch = 256
    learning_rate = 6e-3
    weight_decay = 0.03
    pasts = (MAX_ROWS,)
    distances: Tensor
    convolution: Tensor

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.register_buffer("distances", graph.distances(), persistent=False)
        self.register_buffer("convolution", graph.convolution(), persistent=False)
        self.entry, self.exit, self.home = (nn.Embedding(graph.size, EMBEDDING) for _ in range(3))
        self.kin = nn.Embedding(graph.size, 8)
        self.hour = nn.Embedding(48, EMBEDDING)
        for table in (self.entry, self.exit, self.home, self.kin, self.hour):
            nn.init.normal_(table.weight, std=0.1)
        self.context = nn.Sequential(nn.Linear(3 * EMBEDDING + _SITUATION, 128), nn.ReLU(True))
        self.heads = nn.Linear(128, EMBEDDING + WIDTH + TALLY_WIDTH)
        self.journey = nn.Linear(2 * _RELATIONS + _TRAITS, WIDTH, bias=False)
        self.weigh = nn.Sequential(nn.ReLU(True), nn.Linear(WIDTH, WIDTH), nn.ReLU(True), nn.Linear(WIDTH, 2 * BALLOTS))
        self.station = nn.Linear(4 * BALLOTS + _RELATIONS + 3, TALLY_WIDTH, bias=False)
        self.tally = nn.Sequential(nn.ReLU(True), nn.Linear(TALLY_WIDTH, 1))

    def forward(self, batch: Batch) -> Tensor:
        """[n, stations] logits."""
        n = len(batch.origin)
        size = len(self.distances)
        asker, rank = batch.held.nonzero(as_tuple=True)
        ends = [asker * size + stations[asker, rank] for stations in (batch.origins, batch.destinations)]
        visits = torch.bincount(torch.cat(ends), minlength=n * size).view(n, size).float()
        shares = visits / visits.sum(1, keepdim=True).clamp(min=1)
        hour = hour_of(batch.time) + 24 * (weekday_of(batch.time) > 4)
        context = torch.cat(
            [self.entry(batch.origin), self.hour(hour), shares @ self.home.weight, _situation(batch)], 1
        )
        wish, for_journeys, for_stations = self.heads(self.context(context)).split([EMBEDDING, WIDTH, TALLY_WIDTH], 1)
        prior: Tensor = wish @ self.exit.weight.T

        relations = self._relations(batch, visits)  # [n, stations, _RELATIONS]
        journeys = [*(relations.flatten(0, 1).index_select(0, end) for end in ends), _traits(batch, asker, rank)]
        hidden = self.journey(torch.cat(journeys, 1)) + for_journeys.index_select(0, asker)
        weights = (self.weigh(hidden).clamp(max=10) - 2).exp().chunk(2, 1)
        ballots = [w.new_zeros(n * size, BALLOTS).index_add(0, end, w) for end, w in zip(ends, weights, strict=True)]
        votes = torch.cat(ballots, 1).view(n, size, -1)

        counted = votes[..., ::BALLOTS].sum(2, keepdim=True)
        nearby = spread(self.convolution, counted)
        rivals = votes.sum(1, keepdim=True) + 1
        facts = [(10 * votes + 1).log() / 2, votes * (3 / rivals), (10 * nearby + 1).log() / 2, relations]
        facts += [prior.log_softmax(1)[..., None] / 2 + 2, shares[..., None] * 3]
        tally: Tensor = self.tally(self.station(torch.cat(facts, 2)) + for_stations[:, None])
        return (counted[..., 0] + prior.softmax(1) + 1e-12).log() + tally[..., 0]

    def _relations(self, batch: Batch, visits: Tensor) -> Tensor:
        """How each station relates to this entry, to the ends of the last journey, and to the start of the day."""
        today = (batch.held & (batch.ago < ((batch.time - _DAWN_S) % DAY_S)[:, None])).sum(1, keepdim=True)
        first = batch.origins.gather(1, (today - 1).clamp(min=0)) * (today > 0)
        entry, last_exit, last_entry, first_entry = (
            self.distances[station]
            for station in (batch.origin, batch.destinations[:, 0], batch.origins[:, 0], first[:, 0])
        )
        kinship = self.kin(batch.origin) @ self.kin.weight.T
        same = [(apart == 0).float() for apart in (entry, last_exit, last_entry, first_entry)]
        near = [1 / (1 + entry), (entry + 1).log() - 1.5, 1 / (1 + last_entry)]
        return torch.stack([*same, *near, kinship, (visits + 1).log() / 2], 2)


def _situation(batch: Batch) -> Tensor:
    """[n, _SITUATION]"""
    known = batch.held[:, 0]
    angle = batch.time % DAY_S * (2 * torch.pi / DAY_S)
    rested = _log_hours(batch.ago[:, 0] - batch.seconds[:, 0])
    goes_on = known & (batch.destinations[:, 0] == batch.origin)
    facts = [batch.held.sum(1).log1p() / 2 - 1, rested, _log_hours(batch.seconds[:, 0]), goes_on.float()]
    return torch.stack([*facts, angle.sin(), angle.cos()], 1)


def _traits(batch: Batch, asker: Tensor, rank: Tensor) -> Tensor:
    """[journeys, _TRAITS]: how like the present each journey is, in its time and in what led up to it."""
    origins, destinations, ago, seconds, held = (
        functional.pad(column, (0, 1)).flatten()
        for column in (batch.origins, batch.destinations, batch.ago.float(), batch.seconds.float(), batch.held)
    )
    last = asker * (MAX_ROWS + 1)
    this = last + rank
    time = batch.time[asker]
    before = this + 1
    age = ago[this]
    follows = held[before]
    then = time - age.long()
    hours_off = ((age + DAY_S / 2) % DAY_S - DAY_S / 2) / 3600
    rest = _log_hours(ago[before] - seconds[before] - age)
    rest_now = _log_hours(ago[last] - seconds[last])
    weekday = weekday_of(time)
    weekday_then = weekday_of(then)
    amounts = [
        *(_log_hours(age) - 1, (rank + 1.0).log() / 2 - 1, _log_hours(seconds[this]) * 2 + 1),
        *(hours_off / 6, hours_off.abs() / 6 - 1, 1 / (1 + hours_off.abs()), 1 / (1 + (4 * hours_off) ** 2)),
        *(rest * follows, follows / (1 + 4 * (rest - rest_now).abs())),
    ]
    flags = [
        *(rank == 0, age < (time - _DAWN_S) % DAY_S, origins[this] == destinations[this]),
        *(weekday == weekday_then, (weekday > 4) == (weekday_then > 4), weekday_then > 4),
        follows & (origins[before] == origins[last]),
        follows & (destinations[before] == destinations[last]),
        follows & (destinations[before] == origins[this]),
        follows & (origins[before] == destinations[this]),
    ]
    return torch.stack([*amounts, *(flag.float() for flag in flags)], 1)


def _log_hours(seconds: Tensor) -> Tensor:
    return ((seconds.clamp(min=0) + 60) / 3600).log() / 3
