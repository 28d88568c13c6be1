"""The plots of a destination report."""

from datetime import UTC, datetime

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import PercentFormatter

from boundfor.models.destination.evaluation import Evaluation
from boundfor.models.destination.scoring import COMPLETIONS, cut
from boundfor.models.report import Plots, add_legend, new_axes
from boundfor.models.serving import Floats
from boundfor.tracks.geo.projection import Projection, centre_of

AT_70 = COMPLETIONS.index(0.7)
SAMPLE_QUANTILES = (0.1, 0.25, 0.4, 0.6, 0.75, 0.9)
SHADES = ("#f2c14e", "#f08a4b", "#d1495b", "#7b3294", "#1b4f9c")  # one a completion
SMALL = (4.2, 3.6)  # inches
BINS = 10  # of probability
LEAST_IN_BIN = 20
BACKDROP_TRIPS = 1200
LEARNING = "Mean error over p, by how many of its vehicle's earlier trips were in memory when a trip began."
GAIN = "The same as a share of the last position's, since some groups have longer trips than others."


def plots_of(evaluation: Evaluation) -> list[Plots]:
    name = evaluation.outcomes[0].name
    plane = _Plane(evaluation)
    errors = [
        (_against_p(evaluation, "mean_m", "Mean error, m"), "Bands are 95 % intervals."),
        (_against_p(evaluation, "median_m", "Median error, m"), "Half of the trips do better than this."),
    ]
    learning = [(_learning(evaluation, relative=False), LEARNING), (_learning(evaluation, relative=True), GAIN)]
    calibration = [
        (_against_p(evaluation, "covered", "Ends inside the radius", 0.9), "The radius promises 90 %."),
        (_against_p(evaluation, "eta_covered", "Arrivals inside the interval", 0.8), "The interval promises 80 %."),
    ]
    if any("top1" in outcome.measures for outcome in evaluation.outcomes):
        caption = "How often a trained model's top candidate was right, by the probability given to it."
        calibration.append((_reliability(evaluation), caption))
    return [
        Plots("Error against completion", errors),
        Plots("Error against memory", learning),
        Plots("Calibration", calibration),
        Plots(f"Where {name} errs", [(plane.errors(), "Mean error at p = 70 %, by where the trip really ended.")]),
        Plots(f"Trips from good to bad, as {name} closes in", plane.samples()),
    ]


def _against_p(evaluation: Evaluation, measure: str, label: str, promise: float | None = None) -> Figure:
    figure, axes = new_axes(*SMALL) if promise else new_axes()
    names = []
    for number, (outcome, scores) in enumerate(zip(evaluation.outcomes, evaluation.scores, strict=True)):
        if measure in scores:
            value, low, high = np.array([found or (np.nan,) * 3 for found in scores[measure][:-1]]).T
            axes.plot(COMPLETIONS, value, "o-" if outcome.forecasts else "o--", color=f"C{number}", markersize=3)
            axes.fill_between(COMPLETIONS, low, high, color=f"C{number}", alpha=0.15, linewidth=0)
            names.append(outcome.name)
    axes.set(xlabel="Completion p", ylabel=label, xticks=COMPLETIONS)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if promise:
        axes.update_datalim([(0.5, promise - 0.1), (0.5, promise + 0.1)])  # so that its steps are whole percentages
        axes.axhline(promise, color="black", linestyle=":", linewidth=1)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    else:
        axes.set_ylim(bottom=0)
    add_legend(axes, names)
    return figure


def _learning(evaluation: Evaluation, *, relative: bool) -> Figure:
    figure, axes = new_axes()
    errors = np.array([evaluation.learning_of(outcome) for outcome in evaluation.outcomes])
    if relative:
        errors /= errors[-1].clip(1)  # the last position's
    for outcome, values in zip(evaluation.outcomes, errors, strict=True):
        axes.plot(list(evaluation.learning), values, "o-" if outcome.forecasts else "o--", markersize=3)
    axes.set(
        xlabel="The vehicle's trips remembered", ylabel="Of last position's error" if relative else "Mean error, m"
    )
    axes.set_ylim(bottom=0)
    if relative:
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    add_legend(axes, [outcome.name for outcome in evaluation.outcomes])
    return figure


def _reliability(evaluation: Evaluation) -> Figure:
    figure, axes = new_axes(*SMALL)
    models = [outcome for outcome in evaluation.outcomes if "top1" in outcome.measures]
    for outcome in models:
        answered = ~np.isnan(outcome.measures["top1"])
        said = np.stack([each.candidate_probabilities[:, 0] for each in outcome.forecasts])[answered]
        bins = np.minimum(said * BINS, BINS - 1).astype(np.int64)
        counts = np.bincount(bins)
        enough = counts >= LEAST_IN_BIN
        given = np.bincount(bins, said)[enough] / counts[enough]
        right = np.bincount(bins, outcome.measures["top1"][answered])[enough] / counts[enough]
        axes.plot(given, right, "o-", markersize=3)
    axes.plot([0, 1], [0, 1], color="black", linestyle=":", linewidth=1)
    axes.set(xlabel="Probability given", ylabel="Share right")
    add_legend(axes, [outcome.name for outcome in models])
    return figure


class _Plane:
    """Maps of the first model's answers, in km from the middle of the trips."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.corpus = evaluation.corpus
        self.outcome = evaluation.outcomes[0]
        self.projection = Projection(*centre_of(*self.corpus.degrees(self.corpus.last).T))
        self.backdrop = [self.km(self.corpus.track(trip)) for trip in range(min(BACKDROP_TRIPS, len(self.corpus)))]

    def km(self, degrees: Floats) -> Floats:
        return self.projection.to_metres(*degrees.T) / 1000

    def errors(self) -> Figure:
        ends = self.km(self.corpus.degrees(self.corpus.last))
        figure, axes, (west, south, side) = self._map(np.quantile(ends, [0.005, 0.995], axis=0), 7, 5.6)
        cells = axes.hexbin(
            ends[:, 0],
            ends[:, 1],
            self.outcome.measures["mean_m"][AT_70],
            gridsize=int(np.clip(np.sqrt(len(ends)) / 2, 8, 50)),
            extent=(west, west + side, south, south + side),
            cmap="YlOrRd",
            vmin=0,
            vmax=float(np.quantile(self.outcome.measures["mean_m"][AT_70], 0.95)) + 1,
            alpha=0.85,
            linewidths=0,
        )
        figure.colorbar(cells, label="Mean error, m", shrink=0.7, extend="max")
        return figure

    def samples(self) -> list[tuple[Figure, str]]:
        errors = self.outcome.measures["mean_m"]
        ranked = errors.mean(axis=0).argsort()
        places = sorted({int(share * len(ranked)) for share in SAMPLE_QUANTILES})
        return [self._sample(int(ranked[place]), 1 - place / len(ranked)) for place in places]

    def _sample(self, trip: int, better_than: float) -> tuple[Figure, str]:
        track = self.km(self.corpus.track(trip))
        start = self.corpus.starts[trip]
        points = self.km(np.array([said.destination[trip] for said in self.outcome.forecasts]))
        figure, axes, _ = self._map(np.concatenate([track, points]), 4.2, 4.2)
        axes.plot(*track.T, color="#1c2430", linewidth=1.2)
        for p, point, said, shade in zip(COMPLETIONS, points, self.outcome.forecasts, SHADES, strict=True):
            here = track[cut(self.corpus, p)[trip] - 1]
            axes.plot(*np.stack([here, point]).T, ":o", color=shade, markevery=[0], markersize=5, linewidth=1)
            axes.plot(*point, "X", color=shade, markersize=8, label=f"{p:.0%}")
            axes.add_patch(Circle(point, said.radius_90_m[trip] / 1000, fill=False, color=shade, alpha=0.5))
        axes.plot(*track[-1], "*", color="black", markersize=12, label="end")
        figure.legend(
            loc="outside upper center", ncols=6, frameon=False, fontsize=8, columnspacing=0.5, handletextpad=0
        )
        errors = ", ".join(f"{error:,.0f}" for error in self.outcome.measures["mean_m"][:, trip])
        return figure, (
            f"Vehicle {start.vehicle_id}, {datetime.fromtimestamp(start.ts_ms / 1000, UTC):%Y-%m-%d %H:%M} UTC. "
            f"At each dot the model gave the cross and its 90 % circle, off by {errors} m: "
            f"better than {better_than:.0%} of trips."
        )

    def _map(self, show: Floats, width: float, height: float) -> tuple[Figure, Axes, tuple[float, float, float]]:
        figure, axes = new_axes(width, height)
        side = 1.2 * float(np.ptp(show, axis=0).max()) + 0.2
        west, south = ((show.min(axis=0) + show.max(axis=0) - side) / 2).tolist()
        axes.add_collection(LineCollection(self.backdrop, colors="#c9ced6", linewidths=0.3, alpha=0.5, zorder=0))
        axes.set(xlim=(west, west + side), ylim=(south, south + side), aspect=1, xlabel="km east", ylabel="km north")
        return figure, axes, (west, south, side)
