"""Plots in the report's style."""

import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def new_axes(width: float = 5.4, height: float = 4) -> tuple["Figure", "Axes"]:
    from matplotlib.figure import Figure  # it takes a second to load

    figure = Figure((width, height), layout="constrained")
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def add_legend(axes: "Axes", names: list[str]) -> None:
    """Names the first lines drawn. A name is the user's text, so it is not read as a formula."""
    for text in axes.legend(axes.lines[: len(names)], names, frameon=False, fontsize=8).get_texts():
        text.set_parse_math(False)


def png_of(figure: "Figure") -> bytes:
    from matplotlib.ticker import AutoLocator

    for axes in figure.axes:  # at round and equal steps, so that no label has to be rounded
        ticks = axes.yaxis.get_major_locator()
        if isinstance(ticks, AutoLocator):
            ticks.set_params(steps=[1, 2, 5, 10])
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return image.getvalue()
