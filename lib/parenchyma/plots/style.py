"""The look that all figures share.

Matplotlib takes longer to import than a lung takes to analyse, and a report does not need it. So the modules
that a report uses import it only when they draw a figure.
"""

from __future__ import annotations

from functools import partial
from io import BytesIO
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DPI = 100


def encode(figure: Figure) -> bytes:
    """Write a figure as a PNG file in memory.

    Parameters
    ----------
    figure : Figure
        The figure.

    Returns
    -------
    bytes
        The file.
    """
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=figure.dpi, pil_kwargs={"compress_level": 2})
    return buffer.getvalue()


def new_figure(width_in: float = 7.0, height_in: float = 3.5, *, constrained: bool = True) -> Figure:
    """Make an empty figure that shows itself as a cell's last expression, without pyplot.

    Parameters
    ----------
    width_in, height_in : float
        Its size, in inches of 100 pixels.
    constrained : bool
        Whether to use constrained layout. That draws twice, so turn it off where axes are placed by hand.

    Returns
    -------
    Figure
        The figure.
    """
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure((width_in, height_in), dpi=DPI, layout="constrained" if constrained else None)
    FigureCanvasAgg(figure)
    figure._repr_png_ = partial(encode, figure)  # type: ignore[attr-defined]
    return figure


def titled(figure: Figure, title: str) -> Figure:
    """Add a line above a finished figure, such as the scan that it shows.

    Parameters
    ----------
    figure : Figure
        The figure, which grows to make room.
    title : str
        The line.

    Returns
    -------
    Figure
        The same figure.
    """
    figure.set_figheight(figure.get_figheight() + 0.3)
    figure.suptitle(title, x=0.005, ha="left", fontsize=10, weight="bold")
    return figure


def tidy(ax: Axes, *, xlabel: str = "", ylabel: str = "", title: str = "") -> None:
    """Label a chart, and drop its top and right spines.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        The chart.
    xlabel, ylabel, title : str
        Its labels.
    """
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.set_title(title, fontsize=11)
