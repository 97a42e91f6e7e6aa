"""The three morphometric constraints that turn dark voxels into defects (Zha 2016)."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import msgspec
import numpy as np

from parenchyma.decisions import MaskEdit
from parenchyma.errors import check_type
from parenchyma.image.filters import gaussian, normalised_convolution
from parenchyma.image.morphology import (
    Box,
    bounding_box,
    dilate,
    erode,
    in_voxels,
    parts_touching,
    uncropped,
    whole_voxels,
)
from parenchyma.image.volume import Volume, on_grid
from parenchyma.lung.kmeans import LungHistogram, TwoRounds
from parenchyma.lung.levels import ventilated_level
from parenchyma.lung.size import SizeSettings
from parenchyma.reuse import stage
from parenchyma.settings import setting

# As fractions of the ventilated level: the range that the K-means threshold is held to for the body of a
# defect, and its border. A defect keeps about a tenth of the signal, so its half height is above a half.
BODY_LEVELS, BORDER_LEVEL = (0.45, 0.5), 0.55
# Over that level: a core this dark is a defect under every option, and signal above the second sets the
# level. With a half there, a lung that kept 40% of its signal would drag the level down to its own.
_EMPTY, _VENTILATED = 0.25, 0.62
# In an adult: the SD of the smoothing that keeps noise from breaking up a defect, and its border's width.
_SMOOTHING_MM, _BORDER_MM = 2.5, 3.1
# Without a limit, a defect would run on along the blurred edge of the lung.
_GROWTH_STEPS = 3


@dataclass(frozen=True, kw_only=True)
class MorphometrySettings(SizeSettings):
    """The constraints on the shape of a defect."""

    erosion_mm: Annotated[float, msgspec.Meta(ge=0, le=20)] = setting(
        3.1,
        "The depth of the lung's rim and the radius of the smallest defect, in mm. It is rounded to whole"
        " pixels, and to at least one; 0 turns both constraints off.",
    )
    half_height_borders: bool = setting(
        True,
        "Take each defect out to its half-height border, and call no well-ventilated voxel defect. The "
        "paper keeps the K-means threshold as it is.",
    )


@dataclass(frozen=True, eq=False)
class Refinement:
    """The defects, and what the morphometric correction changed.

    Attributes
    ----------
    defects : Volume
        The defect mask.
    as_vessel, as_rim, as_speckle : Volume
        The dark voxels that each of the three constraints took away.
    border : Volume
        The voxels that were added to reach the half-height border.
    threshold : float
        The signal up to which a voxel was dark, as really used.
    erosion_pixels : tuple of int
        The erosion along (slice, row, column), as really used.
    """

    defects: Volume
    as_vessel: Volume
    as_rim: Volume
    as_speckle: Volume
    border: Volume
    threshold: float
    erosion_pixels: tuple[int, ...]


def vessel_arrays(
    vessels: Volume | None, painted: MaskEdit, lungs: Volume, box: Box
) -> tuple[np.ndarray, np.ndarray]:
    """Crop the vessels to a box of the lungs' grid.

    Parameters
    ----------
    vessels : Volume or None
        The vessel mask, on the same voxels in any order.
    painted : MaskEdit
        Vessels that a person painted in, which are never defect.
    lungs : Volume
        The lung mask.
    box : tuple of slice
        The part of its array to keep.

    Returns
    -------
    every, painted : ndarray
        The mask of every vessel, and of those that were painted in.
    """
    vessels, certain = on_grid(vessels, lungs.grid, "vessel mask"), np.zeros(lungs.array[box].shape, bool)
    if painted:
        upright = lungs.upright()
        drawn = upright.with_array(painted.apply(np.zeros(upright.grid.shape, bool)))
        certain = drawn.reoriented(lungs.grid.axes).array[box]
    return certain if vessels is None else certain | (vessels.array[box] > 0), certain


@stage
def _denoised(histogram: LungHistogram, box: Box, sigma_mm: float) -> tuple[np.ndarray, float]:
    """The signal in a box, smoothed within the lungs so that their edge does not darken, and its level."""
    inside, grid = histogram.lungs.array[box] > 0, histogram.lungs.grid
    signal = np.where(inside, np.minimum(histogram.image.array[box], histogram.top), 0).astype(np.float32)
    smooth = partial(gaussian, sigma=in_voxels(sigma_mm, grid), truncate=2.5)
    return (
        normalised_convolution(signal, inside.astype(np.float32), smooth, fallback=0, fallback_weight=1e-6),
        ventilated_level(histogram.values, _VENTILATED),
    )


@stage
def _constrained(
    histogram: LungHistogram,
    box: Box,
    threshold: float,
    vessels: Volume | None,
    painted: MaskEdit,
    settings: MorphometrySettings,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The defects under one threshold, the vessels, and the dark rim, in a box."""
    lungs, grid, scale = histogram.lungs, histogram.lungs.grid, settings.scale(histogram.lungs)
    radii, width = (whole_voxels(scale * size_mm, grid) for size_mm in (settings.erosion_mm, _BORDER_MM))
    inside, signal = lungs.array[box] > 0, histogram.image.array[box]
    vessel, certain = vessel_arrays(vessels, painted, lungs, box)
    if settings.half_height_borders:
        smooth, level = _denoised(histogram, box, scale * _SMOOTHING_MM)
        dark = smooth < float(np.clip(threshold / level, *BODY_LEVELS)) * level
    else:
        dark = signal <= threshold
    tissue = inside & dark & ~vessel
    deep = tissue & dilate(tissue & erode(inside, radii), radii)
    cores = erode(deep, radii)
    if not settings.half_height_borders:
        return parts_touching(deep, cores, grid), vessel, tissue & ~deep
    defects = parts_touching(cores, smooth <= max(threshold, _EMPTY * level), grid)
    for _ in range(_GROWTH_STEPS):
        defects = deep & dilate(defects, np.maximum(radii, width))
    dim = inside & ~certain & (np.minimum(smooth, signal) < BORDER_LEVEL * level)
    return dim & dilate(defects, width), vessel, tissue & ~deep


def _between(masks: list[np.ndarray], weights: list[float], signal: np.ndarray) -> np.ndarray:
    """The first of some nested masks, with the darkest of the others' voxels up to their weighted mean size.

    Blending the thresholds would not do, since a whole defect can hang on a single voxel.
    """
    if len(masks) == 1:
        return masks[0]
    extra = np.flatnonzero(masks[-1] & ~masks[0])
    sizes = [np.count_nonzero(mask) for mask in masks]
    blended = masks[0].copy()
    blended.flat[
        extra[np.argsort(signal.flat[extra], kind="stable")[: round(np.dot(weights, sizes) - sizes[0])]]
    ] = True
    return blended


@stage
def refine_defects(
    rounds: TwoRounds,
    vessels: Volume | None = None,
    settings: MorphometrySettings = MorphometrySettings(),
    *,
    painted: MaskEdit = MaskEdit(),
) -> Refinement:
    """Take away vessels, then dark voxels that only line the lung's edge, then defects too thin to erode.

    A defect that reaches deeper than the rim gets its part of the rim back by dilation.

    The K-means threshold falls inside a defect's blurred edge, and in an even, healthy lung it rises into
    normal signal. So by default it says which dark regions are defects, and each is then taken out to its
    half-height border on a lightly smoothed image. That border includes vessels that cross it, unless they
    were `painted`. Near a cutoff, the defect volume is the weighted mean of the two options' volumes.

    Parameters
    ----------
    rounds : TwoRounds
        The clustering, with its image and lungs.
    vessels : Volume or None
        The vessel mask, on the same voxels in any order.
    settings : MorphometrySettings, optional
        `Settings.paper()` gives the three constraints of Zha et al. 2016 alone.
    painted : MaskEdit, optional
        Vessels that a person painted in, which are never defect.

    Returns
    -------
    Refinement
        The defects, on the clustered image's grid.
    """
    check_type("rounds", rounds, TwoRounds)
    check_type("settings", settings, MorphometrySettings)
    histogram, threshold = rounds.histogram, rounds.threshold
    lungs, grid, scale = histogram.lungs, histogram.lungs.grid, settings.scale(histogram.lungs)
    # Any margin keeps the lung's edge off the box's, which erodes nothing.
    box = bounding_box(lungs.array > 0, 1)
    order = signal = histogram.image.array[box]
    blend = rounds.blend or ((threshold, 1.0),)
    options = [_constrained(histogram, box, own, vessels, painted, settings) for own, _ in blend]
    if settings.half_height_borders:
        order, level = _denoised(histogram, box, scale * _SMOOTHING_MM)
        threshold = min(threshold, BORDER_LEVEL * level)
    defects = _between([option[0] for option in options], [weight for _, weight in blend], order)

    dark, (_, vessel, rim) = (lungs.array[box] > 0) & (signal <= threshold), options[-1]
    lost, radii = dark & ~defects, whole_voxels(scale * settings.erosion_mm, grid)
    parts = (defects, lost & vessel, lost & rim, lost & ~vessel & ~rim, defects & ~dark)
    found, as_vessel, as_rim, as_speckle, border = (
        lungs.with_array(uncropped(part, box, grid.shape)) for part in parts
    )
    return Refinement(found, as_vessel, as_rim, as_speckle, border, threshold, tuple(radii.tolist()))
