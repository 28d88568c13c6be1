"""What a destination report comes to, in plain words."""

from boundfor.models.bootstrap import Estimate
from boundfor.models.destination.evaluation import Evaluation
from boundfor.models.destination.scoring import COMPLETIONS
from boundfor.models.report import RANGES, Verdict, comparison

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
    return Verdict(sentences, TERMS | RANGES)


def _judgement(held: Estimate, promised: float) -> str:
    if held.low - LEEWAY < promised < held.high + LEEWAY:
        return "about as promised"
    return "so it is too narrow" if held.value < promised else "so it is wider than need be"


def _distance(metres: float) -> str:
    return f"{metres:,.0f} m" if metres < 1000 else f"{metres / 1000:,.1f} km"
