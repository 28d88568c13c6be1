"""The default model: each of a rider's journeys votes for its two ends, with weights that are learned."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from boundfor.models.exit_station.graph import Graph, spread
from boundfor.models.exit_station.tap_ins import Batch, hour_of, is_weekend, weekday_of
from boundfor.tracks.transit.history import DAY_S, MAX_ROWS

BALLOTS = 4  # ways of weighing a journey, for each of its ends
WIDTH = 48
TALLY_WIDTH = 32
EMBEDDING = 32
CONTEXT_WIDTH = 128
KIN_WIDTH = 8
_RELATIONS = 9  # features of a station
_TRAITS = 19  # of a past journey
_SITUATION = 6  # and of a tap-in
_DAWN_S = 4 * 3600  # a rider's day begins here, not at midnight


class Votes(nn.Module):
    """Tallies the votes for each station with what riders at large do, which alone serves a first-time rider."""

    journeys = 1_400_000  # the most that training sees, by default
    batch = 256
    learning_rate = 6e-3
    weight_decay = 0.03
    pasts = (MAX_ROWS,)  # training never cuts a past short
    distances: Tensor
    convolution: Tensor

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.register_buffer("distances", graph.distances(), persistent=False)
        self.register_buffer("convolution", graph.convolution(), persistent=False)
        self.entry = nn.Embedding(graph.size, EMBEDDING)
        self.exit = nn.Embedding(graph.size, EMBEDDING)
        self.home = nn.Embedding(graph.size, EMBEDDING)  # averaged over the stations that a rider uses
        self.kin = nn.Embedding(graph.size, KIN_WIDTH)
        self.hour = nn.Embedding(2 * 24, EMBEDDING)  # of a working day, then of a weekend
        for table in (self.entry, self.exit, self.home, self.kin, self.hour):
            nn.init.normal_(table.weight, std=0.1)
        self.context = nn.Sequential(nn.Linear(3 * EMBEDDING + _SITUATION, CONTEXT_WIDTH), nn.ReLU(inplace=True))
        self.heads = nn.Linear(CONTEXT_WIDTH, EMBEDDING + WIDTH + TALLY_WIDTH)
        self.journey = nn.Linear(2 * _RELATIONS + _TRAITS, WIDTH, bias=False)
        self.weigh = nn.Sequential(
            nn.ReLU(inplace=True), nn.Linear(WIDTH, WIDTH), nn.ReLU(inplace=True), nn.Linear(WIDTH, 2 * BALLOTS)
        )
        self.station = nn.Linear(4 * BALLOTS + _RELATIONS + 3, TALLY_WIDTH, bias=False)
        self.tally = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(TALLY_WIDTH, 1))

    def forward(self, batch: Batch) -> Tensor:
        """[n, stations] logits."""
        # 1. The past journeys. `asker` is the tap-in whose past each is in, and `rank` its place there.
        count = len(batch.origin)
        size = len(self.distances)
        asker, rank = batch.held.nonzero(as_tuple=True)
        # Their origins and their destinations, as places in a flattened [n, stations].
        ends = [asker * size + stations[asker, rank] for stations in (batch.origins, batch.destinations)]
        visits = torch.bincount(torch.cat(ends), minlength=count * size).view(count, size).float()
        shares = visits / visits.sum(1, keepdim=True).clamp(min=1)

        # 2. Where riders at large go, from such a tap-in.
        hour = hour_of(batch.time) + 24 * is_weekend(weekday_of(batch.time))
        context = [self.entry(batch.origin), self.hour(hour), shares @ self.home.weight, _situation(batch)]
        heads = self.heads(self.context(torch.cat(context, 1)))
        exit_query, for_journeys, for_stations = heads.split([EMBEDDING, WIDTH, TALLY_WIDTH], 1)
        prior: Tensor = exit_query @ self.exit.weight.T

        # 3. Weigh each journey, and add up its votes for its two ends.
        relations = self._relations(batch, visits)  # [n, stations, _RELATIONS]
        journeys = [*(relations.flatten(0, 1).index_select(0, end) for end in ends), _traits(batch, asker, rank)]
        hidden = self.journey(torch.cat(journeys, 1)) + for_journeys.index_select(0, asker)
        weights = (self.weigh(hidden).clamp(max=10) - 2).exp()
        ballots = []
        for end, weight in zip(ends, weights.chunk(2, 1), strict=True):
            ballots.append(weight.new_zeros(count * size, BALLOTS).index_add(0, end, weight))
        votes = torch.cat(ballots, 1).view(count, size, -1)

        # 4. The first ballot of each end counts as it is. The tally corrects that, from all that is known of a station.
        counted = votes[..., ::BALLOTS].sum(2, keepdim=True)
        nearby = spread(self.convolution, counted)
        totals = votes.sum(1, keepdim=True) + 1
        facts = [
            (10 * votes + 1).log() / 2,
            votes * (3 / totals),
            (10 * nearby + 1).log() / 2,
            relations,
            prior.log_softmax(1)[..., None] / 2 + 2,
            shares[..., None] * 3,
        ]
        tally: Tensor = self.tally(self.station(torch.cat(facts, 2)) + for_stations[:, None])
        return (counted[..., 0] + prior.softmax(1) + 1e-12).log() + tally[..., 0]

    def _relations(self, batch: Batch, visits: Tensor) -> Tensor:
        """How each station relates to this entry, to the ends of the last journey, and to the start of the day."""
        since_dawn = (batch.time - _DAWN_S) % DAY_S
        journeys_today = (batch.held & (batch.ago < since_dawn[:, None])).sum(1, keepdim=True)
        first_today = batch.origins.gather(1, (journeys_today - 1).clamp(min=0)) * (journeys_today > 0)
        # How far each station is from:
        entry = self.distances[batch.origin]
        last_exit = self.distances[batch.destinations[:, 0]]
        last_entry = self.distances[batch.origins[:, 0]]
        first_entry = self.distances[first_today[:, 0]]
        kinship = self.kin(batch.origin) @ self.kin.weight.T
        same = [(apart == 0).float() for apart in (entry, last_exit, last_entry, first_entry)]
        near = [1 / (1 + entry), (entry + 1).log() - 1.5, 1 / (1 + last_entry)]
        return torch.stack([*same, *near, kinship, (visits + 1).log() / 2], 2)


def _situation(batch: Batch) -> Tensor:
    """[n, _SITUATION]: the length of the past, how the last journey leads up to this one, and the time of day."""
    has_past = batch.held[:, 0]
    angle = batch.time % DAY_S * (2 * torch.pi / DAY_S)
    rested = _log_hours(batch.ago[:, 0] - batch.seconds[:, 0])
    goes_on = has_past & (batch.destinations[:, 0] == batch.origin)
    facts = [batch.held.sum(1).log1p() / 2 - 1, rested, _log_hours(batch.seconds[:, 0]), goes_on.float()]
    return torch.stack([*facts, angle.sin(), angle.cos()], 1)


def _traits(batch: Batch, asker: Tensor, rank: Tensor) -> Tensor:
    """[journeys, _TRAITS]: how like the present each journey is, in its time and in what led up to it."""
    # The pasts are flattened, each with one blank after its oldest journey.
    origins, destinations, ago, seconds, held = (
        functional.pad(column, (0, 1)).flatten()
        for column in (batch.origins, batch.destinations, batch.ago.float(), batch.seconds.float(), batch.held)
    )
    last = asker * (MAX_ROWS + 1)  # the rider's newest journey
    this = last + rank
    before = this + 1  # the journey before this one
    follows = held[before]  # whether there is one

    time = batch.time[asker]
    age = ago[this]
    hours_off = ((age + DAY_S / 2) % DAY_S - DAY_S / 2) / 3600  # from the present time of day
    rest = _log_hours(ago[before] - seconds[before] - age)
    rest_now = _log_hours(ago[last] - seconds[last])
    weekday = weekday_of(time)
    weekday_then = weekday_of(time - age.long())
    amounts = [
        _log_hours(age) - 1,
        (rank + 1.0).log() / 2 - 1,
        _log_hours(seconds[this]) * 2 + 1,
        hours_off / 6,
        hours_off.abs() / 6 - 1,
        1 / (1 + hours_off.abs()),
        1 / (1 + (4 * hours_off) ** 2),
        rest * follows,
        follows / (1 + 4 * (rest - rest_now).abs()),
    ]
    flags = [
        rank == 0,
        age < (time - _DAWN_S) % DAY_S,  # it was today
        origins[this] == destinations[this],
        weekday == weekday_then,
        is_weekend(weekday) == is_weekend(weekday_then),
        is_weekend(weekday_then),
        follows & (origins[before] == origins[last]),  # it was led up to as the present one is
        follows & (destinations[before] == destinations[last]),
        follows & (destinations[before] == origins[this]),  # it went on from where the one before ended
        follows & (origins[before] == destinations[this]),  # it went back to where that began
    ]
    return torch.stack([*amounts, *(flag.float() for flag in flags)], 1)


def _log_hours(seconds: Tensor) -> Tensor:
    return ((seconds.clamp(min=0) + 60) / 3600).log() / 3
