"""The colours and pictures of a change between visits."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from parenchyma.errors import InputError, check_type
from parenchyma.image.volume import Volume
from parenchyma.lung.change.classes import NEW, PERSISTENT, RESOLVED
from parenchyma.lung.change.comparison import Comparison
from parenchyma.plots.layers import BLUE, GREEN, LUNG, RED, YELLOW, Layer
from parenchyma.plots.lung import Panel, panels
from parenchyma.plots.slices import fullest_slice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Both visits are normalised to 1 in ventilated lung, so one grey scale suits every picture.
WINDOW = (0.0, 1.6)
COLOURS = {"resolved": GREEN, "new": RED, "persistent": BLUE}


def change_layers(change: Volume) -> list[Layer]:
    """Colour a map of change.

    Parameters
    ----------
    change : Volume
        A comparison's `change`.

    Returns
    -------
    list of Layer
        Resolved, new and persistent defect.
    """
    labels = (RESOLVED, NEW, PERSISTENT)
    return [Layer(change.array == n, COLOURS[name], name) for n, name in zip(labels, COLOURS, strict=True)]


def cavity_layers(comparison: Comparison) -> list[Layer]:
    """Outline both cavities, to judge the registration by.

    Parameters
    ----------
    comparison : Comparison
        What `lung.compare` gave.

    Returns
    -------
    list of Layer
        The earlier lungs, and the later lungs as they were laid over them.
    """
    return [
        Layer(comparison.before.lungs.array, LUNG, "earlier lungs", outline=True),
        Layer(comparison.alignment.lungs.array, YELLOW, "later lungs", outline=True),
    ]


def busiest_slice(change: Volume) -> int:
    """Find the slice with the most change, or with no change the most lung.

    Parameters
    ----------
    change : Volume
        A comparison's `change`.

    Returns
    -------
    int
        The upright slice, from 0.
    """
    changed, lung = np.isin(change.array, (RESOLVED, NEW)), change.array > 0
    return fullest_slice(changed if changed.any() else lung)


def visits_in_a_row(comparisons: Mapping[str, Comparison], index: int | None = None) -> "Figure":
    """Show one slice of a baseline, and of each later visit with its change.

    Parameters
    ----------
    comparisons : mapping of str to Comparison
        Comparisons with one baseline, by the later visit's name.
    index : int, optional
        The upright slice, from 0. By default, the one where the first comparison changed most.

    Returns
    -------
    Figure
        One row of pictures.
    """
    check_type("comparisons", comparisons, Mapping)
    if not comparisons:
        raise InputError("There are no comparisons to draw. Give at least one.")
    first = next(iter(comparisons.values()))
    titled = {"earlier visit": Panel(first.before.ventilation, (), WINDOW)}
    for name, found in comparisons.items():
        titled[name] = Panel(found.alignment.ventilation, change_layers(found.change), WINDOW)
    return panels(titled, first.before.lungs, busiest_slice(first.change) if index is None else index)
