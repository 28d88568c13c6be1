"""What a destination report comes to, in plain words."""

from collections.abc import Callable

from boundfor.models.bootstrap import Estimate
from boundfor.models.destination.evaluation import Evaluation, Scores
from boundfor.models.destination.scoring import COMPLETIONS
from boundfor.models.report import RANGES, Cell, Table, Verdict, comparison

HALFWAY = COMPLETIONS.index(0.5)
FEW_TRIPS = 100
LEEWAY = 0.02  # of a promised share, beyond its range
PROMISES = {
    "covered": ("90 % circle", "of the true ends", 0.9),
    "eta_covered": ("80 % interval", "of the arrival times", 0.8),
}
TERMS = {
    "Completion, p": "How much of a trip had been driven when the model was asked. At 50 %, half of it.",
    "Error": "The straight distance from the predicted end of a trip to its true end.",
    "Tick": "A trip's position, taken at even steps of time.",
    "Last position": "A baseline: the guess that the trip ends where the vehicle is now.",
    "Nearest prefixes": "A baseline: the ends of other trips that began most like this one.",
    "Memory": "The finished trips that are kept, from which a model that needs no training answers.",
    "Candidate, region": "One of a model's few likeliest places, and the wider area that it thinks likeliest.",
    "90 % circle or radius": "A circle round the prediction that should hold the true end nine times in ten.",
    "80 % interval": "A span of time that should hold the arrival eight times in ten.",
    "Calibration": "Whether those promises are kept.",
    "Root mean square": "An average of errors in which the large ones count for more.",
}


def verdict_of(evaluation: Evaluation) -> Verdict:
    name = evaluation.outcomes[0].name
    scores = evaluation.scores[0]
    last = evaluation.scores[-1]  # the baseline of the last position
    median = scores["median_m"][HALFWAY]
    standing = last["median_m"][HALFWAY]
    sentences = [f"{name} is {comparison(last['behind_m'][-1])} guessing that each trip ends where the vehicle is."]
    if median and standing:
        sentences.append(
            f"Halfway through a trip, half of its answers were within {_distance(median.value)} of the true end. "
            f"For that guess, the figure is {_distance(standing.value)}."
        )
    late = scores["eta_mae_s"][HALFWAY] if "eta_mae_s" in scores else None
    if late:
        sentences.append(f"Its arrival time was then off by {late.value / 60:.1f} minutes on average.")
    for measure, (what, of_what, promised) in PROMISES.items():
        held = scores[measure][-1] if measure in scores else None
        if held:
            sentences.append(f"Its {what} held {100 * held.value:.0f} % {of_what}, {_judgement(held, promised)}.")
    if len(evaluation.corpus) < FEW_TRIPS:
        sentences.append(f"With only {len(evaluation.corpus)} trips, these figures are rough.")
    return Verdict(sentences, TERMS | _architectures(evaluation) | RANGES)


def summary_of(evaluation: Evaluation) -> Table:
    """The few figures of the first model by which to decide whether to use it."""
    scores = evaluation.scores[0]
    standing = evaluation.scores[-1]
    rows = []

    def add(label: str, of: Scores, measure: str, written: Callable[[float], str]) -> None:
        if measure in of:
            figures = [written(found.value) if found else "-" for found in of[measure][: len(COMPLETIONS)]]
            rows.append([Cell(label), *map(Cell, figures)])

    add("Half of the predicted ends are within", scores, "median_m", _distance)
    add("The same for guessing that it ends where it is", standing, "median_m", _distance)
    add("Predicted ends within 1 km", scores, "within_1km", "{:.0%}".format)
    add("Arrival time is off, on average, by", scores, "eta_mae_s", _minutes)
    add("Arrivals inside the 80 % interval", scores, "eta_covered", "{:.0%}".format)
    columns = ["", *(f"{p:.0%} driven" for p in COMPLETIONS)]
    return Table(f"How close {evaluation.outcomes[0].name} gets as a trip goes on", columns, rows)


def _architectures(evaluation: Evaluation) -> dict[str, str]:
    """A term for the architecture of each trained model, since the notes name it."""
    return {
        outcome.facts["arch"]: "The design of a trained model's neural network, as chosen by --arch in training."
        for outcome in evaluation.outcomes
        if "candidates" in outcome.facts
    }


def _judgement(held: Estimate, promised: float) -> str:
    if held.low - LEEWAY < promised < held.high + LEEWAY:
        return "about as promised"
    return "so it is too narrow" if held.value < promised else "so it is wider than need be"


def _minutes(seconds: float) -> str:
    return f"{seconds / 60:,.1f} min"


def _distance(metres: float) -> str:
    return f"{metres:,.0f} m" if metres < 1000 else f"{metres / 1000:,.1f} km"
