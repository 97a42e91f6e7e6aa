"""The layout and marks that the statistics' figures share."""

import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from parenchyma.errors import check_type
from parenchyma.plots.layers import BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY
from parenchyma.plots.style import new_figure
from parenchyma.stats.cases import Cases
from parenchyma.stats.tables import Collection, Part

_COLOURS = (BLUE, RED, GREEN, ORANGE, PINK, SKY, GREY)
SPREADS = "Diamonds are medians, and bars are interquartile ranges."
RINGED: dict[str, Any] = {"markersize": 11, "fillstyle": "none", "color": "black"}
_MARKERS = "osD^vPX"
_CHARACTERS_PER_INCH = 16


def plain(text: str) -> str:
    """Keep matplotlib from taking a user's text for mathematics.

    Parameters
    ----------
    text : str
        The text.

    Returns
    -------
    str
        The text with its dollar signs escaped.
    """
    return str(text).replace("$", r"\$")


def styles(levels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Give each level a colour and a marker, so that they can be told apart in grey too.

    Parameters
    ----------
    levels : list of str
        The levels, in order.

    Returns
    -------
    dict
        Keywords for `Axes.plot`, by level.
    """
    markings = zip(levels, cycle(_COLOURS), cycle(_MARKERS), strict=False)
    return {level: {"color": colour, "marker": marker} for level, colour, marker in markings}


def panels(
    count: int,
    cases: Cases,
    *,
    across: int = 3,
    size_in: tuple[float, float] = (3.2, 2.8),
    share_y: bool = False,
    about: str = "",
) -> tuple[Figure, list[Axes]]:
    """Lay out charts in rows, above a line that counts the cases and says whether they are simulated.

    Parameters
    ----------
    count : int
        The number of charts.
    cases : Cases
        The cases in use.
    across : int, optional
        The most in a row.
    size_in : tuple of float, optional
        The width and height of each, in inches.
    share_y : bool, optional
        Whether they have one vertical scale.
    about : str, optional
        A sentence to add to the line.

    Returns
    -------
    tuple
        The figure and its charts.
    """
    across = min(count, across)
    down, width_in = -(-count // across), max(size_in[0] * across, 4.6)
    figure = new_figure(width_in, size_in[1] * down + 0.5)
    axes = figure.subplots(down, across, squeeze=False, sharey=share_y).ravel().tolist()
    for ax in axes:
        ax.tick_params(labelsize=9)
    for spare in axes[count:]:
        spare.remove()
    statement = textwrap.fill(
        f"{cases.statement(named=False)} {about}".strip(), int(width_in * _CHARACTERS_PER_INCH)
    )
    figure.supxlabel(plain(statement), fontsize=8, color="#444444")
    return figure, axes[:count]


def legend_above(figure: Figure) -> None:
    """Draw one legend for all the panels.

    Parameters
    ----------
    figure : Figure
        The figure, whose labelled lines are listed.
    """
    entries: dict[str, Artist] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        columns = min(len(entries), max(2, int(figure.get_figwidth() / 1.6)))
        place: dict[str, Any] = {"loc": "outside upper center", "ncols": columns}
        figure.legend(entries.values(), entries, frameon=False, fontsize=9, **place)


def parts_of(found: Part | Collection[Part], kind: type[Part]) -> dict[tuple[str, ...], Part]:
    """Treat one analysis and a collection of them alike.

    Parameters
    ----------
    found : Analysis or Collection of Analysis
        What was given to draw.
    kind : type
        The class that each analysis must have.

    Returns
    -------
    dict
        The analyses by their labels. A single one has the label "".
    """
    check_type("to draw", next(iter(found.parts.values())) if isinstance(found, Collection) else found, kind)
    return dict(found.parts) if isinstance(found, Collection) else {("",): found}


def spreads(ax: Axes, values: pd.DataFrame, *, x: str, y: str, hue: str | None = None) -> None:
    """Draw every value as a dot, under the median and the interquartile range.

    Parameters
    ----------
    ax : Axes
        The chart to draw on.
    values : DataFrame
        A row for each dot.
    x, y : str
        The columns along the axes: one of numbers and one of categories.
    hue : str, optional
        A column of categories to set side by side in colours.
    """
    import seaborn

    levels = values[hue].nunique() if hue else 1
    colours = {"palette": seaborn.color_palette(_COLOURS, levels)} if hue else {"color": BLUE}
    shared = {"data": values, "x": x, "y": y, "hue": hue, "ax": ax, **colours}
    seaborn.stripplot(**shared, dodge=bool(hue), jitter=False, size=4, alpha=0.4, legend=False)
    summary = {"estimator": "median", "errorbar": ("pi", 50), "capsize": 0.3 / levels, "linewidth": 1.2}
    seaborn.pointplot(
        **shared, **summary, dodge=0.8 - 0.8 / levels, linestyle="none", marker="D", markersize=5
    )
    if hue:
        seaborn.move_legend(ax, "best", title=None, frameon=False, fontsize=9)
