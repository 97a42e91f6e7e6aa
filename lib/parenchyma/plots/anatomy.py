"""Figures of the lung cavity and of the registration."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from parenchyma.errors import InputError
from parenchyma.image.filters import EDGE_BLUR_MM, blurred
from parenchyma.image.resampling import coarsened, refined
from parenchyma.image.volume import Volume, on_grid
from parenchyma.lung.anatomy import Anatomy
from parenchyma.lung.cavity.segmentation import Cavity
from parenchyma.lung.registration.tracing import gas_fraction
from parenchyma.lung.registration.transform import Registration
from parenchyma.plots import layers as colours
from parenchyma.plots.layers import Layer, default_window
from parenchyma.plots.lung import Panel, lung_slices, panels, side_layers
from parenchyma.plots.slices import fullest_slice, montage, show_slice
from parenchyma.plots.style import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ARROW_SPACING_MM = 16.0


def _registered(anatomy: Anatomy) -> tuple[Volume, Registration]:
    if anatomy.proton is None or anatomy.registration is None:
        raise InputError("This scan has no proton image, so there is no registration to draw. Give one.")
    return anatomy.proton, anatomy.registration


def gas_edge(gas: Volume) -> Layer:
    """Outline the gas, to set it against the chest wall.

    Parameters
    ----------
    gas : Volume
        The gas image.

    Returns
    -------
    Layer
        Where the smoothed gas passes half its ventilated level.
    """
    fraction = gas_fraction(coarsened(gas))
    smooth = fraction.with_array(blurred(fraction.array, EDGE_BLUR_MM, fraction.grid))
    return Layer(refined(smooth, gas.grid) >= 0.5, colours.ORANGE, "edge of the gas", outline=True)


def chest_window(proton: Volume) -> tuple[float, float]:
    """Choose grey levels that saturate fat, so that the chest wall shows.

    Parameters
    ----------
    proton : Volume
        The proton image.

    Returns
    -------
    tuple of float
        The black and white levels.
    """
    low, high = default_window(proton.array)
    return low, low + 0.7 * (high - low)


def registration_check(anatomy: Anatomy, gas: Volume) -> Figure:
    """Show the edge of the gas on the registered proton image. It should line the chest wall.

    Parameters
    ----------
    anatomy : Anatomy
        That of a result with a proton image.
    gas : Volume
        The gas image that it was registered to.

    Returns
    -------
    Figure
        A montage of up to eight slices.
    """
    gas = on_grid(gas, anatomy.lungs.grid, "gas image")
    proton, _ = _registered(anatomy)
    return montage(
        proton,
        [gas_edge(gas)],
        indices=lung_slices(anatomy.lungs, 8),
        around=anatomy.lungs.array > 0,
        window=chest_window(proton),
    )


def before_and_after(anatomy: Anatomy, gas: Volume, proton: Volume, index: int | None = None) -> Figure:
    """Show what the registration changed.

    Parameters
    ----------
    anatomy : Anatomy
        That of a result with a proton image.
    gas : Volume
        The gas image that it was registered to.
    proton : Volume
        The proton image as it was given.
    index : int, optional
        The upright slice, counted from 0. By default, the one with the most lung.

    Returns
    -------
    Figure
        The edge of the gas on the proton image where its header puts it, and where the registration does.
    """
    gas = on_grid(gas, anatomy.lungs.grid, "gas image")
    registered, _ = _registered(anatomy)
    edge, window = [gas_edge(gas)], chest_window(registered)
    titled = {
        "gas": Panel(gas, edge),
        "proton, by its header": Panel(proton.on(gas.grid), edge, window),
        "proton, registered": Panel(registered, edge, window),
    }
    return panels(titled, anatomy.lungs, fullest_slice(anatomy.lungs.array) if index is None else index)


def cavity_steps(proton: Volume, cavity: Cavity, index: int | None = None) -> Figure:
    """Show one slice on its way from the proton image to the two lungs.

    Parameters
    ----------
    proton : Volume
        The proton image.
    cavity : Cavity
        What `find_cavity` gave for it.
    index : int, optional
        The upright slice, counted from 0. By default, the one with the most lung.

    Returns
    -------
    Figure
        The image, its darkness, the fraction of lung and the cavity.
    """
    proton, lungs = proton.upright(), cavity.lungs.upright()
    darkness, fraction = (part.on(proton.grid) for part in (cavity.darkness, cavity.fraction))
    titled = {
        "proton": Panel(proton),
        "darkness, without shading": Panel(darkness, window=(0, 1)),
        "fraction of lung": Panel(fraction, window=(0, 1)),
        "cavity": Panel(proton, side_layers(lungs), chest_window(proton)),
    }
    return panels(titled, lungs, fullest_slice(lungs.array) if index is None else index)


def displacement(anatomy: Anatomy, index: int | None = None) -> Figure:
    """Show where points in the lungs were in the proton scan.

    Parameters
    ----------
    anatomy : Anatomy
        That of a result with a proton image.
    index : int, optional
        The upright slice, counted from 0. By default, the one with the most lung.

    Returns
    -------
    Figure
        Arrows that are true to scale, coloured by their length in mm.
    """
    proton, registration = _registered(anatomy)
    index, grid = fullest_slice(anatomy.lungs.array) if index is None else index, proton.grid
    pixels = np.argwhere(anatomy.lungs.array[index])
    pixels = pixels[(pixels % np.ceil(_ARROW_SPACING_MM / grid.spacing_mm[1:]) == 0).all(axis=1)]
    voxels = np.insert(pixels, 0, index, axis=1)
    steps = grid.to_index(registration.to_proton(grid.to_patient(voxels))) - voxels
    figure = new_figure(6, 5)
    ax = figure.subplots()
    show_slice(ax, proton, index, title="where each point was in the proton scan")
    lengths_mm = np.linalg.norm(steps * grid.spacing_mm, axis=1)
    vectors = (*pixels.T[::-1], steps[:, 2], steps[:, 1], lengths_mm)
    arrows = ax.quiver(
        *vectors, cmap="autumn", angles="xy", scale_units="xy", scale=1, width=0.004, headwidth=4
    )
    figure.colorbar(arrows, ax=ax, label="displacement (mm)", shrink=0.8)
    return figure
