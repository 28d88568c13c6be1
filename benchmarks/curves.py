"""Draws the learning curves that bundles keep: python -m benchmarks.curves OUT.svg MEASURE BUNDLE..."""

import sys
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from boundfor.models.bundle import open_bundle


def draw(out: Path, measure: str, curves: dict[str, list]) -> None:
    """The first scores of a run are far worse than the rest, and may lie above the picture."""
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "curves", "font.size": 9}):
        figure = Figure(figsize=(6.4, 2.8), layout="constrained")
        axes = figure.subplots()
        for name, curve in curves.items():
            axes.plot(*zip(*curve, strict=True), label=name, linewidth=1.2)
        low = min(score for curve in curves.values() for _, score in curve)
        high = max(score for curve in curves.values() for _, score in curve[len(curve) // 5 :])
        axes.set(
            xlabel="Steps", ylabel=measure, ylim=(low - (high - low) / 10, high + (high - low) / 3), xlim=(0, None)
        )
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside right upper", frameon=False)
        figure.savefig(out, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))


if __name__ == "__main__":
    bundles = [open_bundle(Path(path)).manifest for path in sys.argv[3:]]
    draw(Path(sys.argv[1]), sys.argv[2], {bundle["label"]: bundle["verdict"]["curve"] for bundle in bundles})
