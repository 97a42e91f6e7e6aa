"""The lung cavity in a proton image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from parenchyma.errors import InputError, check_type
from parenchyma.flags import Flag
from parenchyma.image.filters import EDGE_BLUR_MM, blurred
from parenchyma.image.grid import Grid, picked_points
from parenchyma.image.morphology import bounding_box
from parenchyma.image.network import Network, open_model
from parenchyma.image.resampling import coarsened, cropped, refined
from parenchyma.image.volume import Volume
from parenchyma.lung.cavity.darkness import find_darkness
from parenchyma.lung.cavity.growing import grow_cavity, prepare_growth
from parenchyma.lung.cavity.network import predict_lungs
from parenchyma.lung.cavity.outline import settle_edge, tidied
from parenchyma.lung.decisions import Point
from parenchyma.lung.sides import LEFT, RIGHT, split_sides
from parenchyma.reuse import stage
from parenchyma.settings import CheckedValues, setting

CavityMethod = Literal["automatic", "region_growing", "spatial_fcm"]
_LEAST_LUNG_ML = 20.0
_MARGIN_MM = 25.0


@dataclass(frozen=True, kw_only=True)
class CavitySettings(CheckedValues):
    """How the lung cavity is found in a proton image."""

    cavity_method: CavityMethod = setting(
        "automatic",
        "How the lungs are found in the proton image when no mask is given: `automatic` (a network), "
        "`region_growing` (as in the paper) or `spatial_fcm`. Seeds in a scan's decisions always mean region "
        "growing.",
    )
    cavity_model: str | None = setting(
        None,
        "The ONNX file that `parenchyma train --network cavity` wrote for this site. In a settings file its "
        "path is relative to that file. With none, the shipped weights are used.",
    )
    growing_threshold: Annotated[float, Meta(gt=0, lt=1)] = setting(
        0.35,
        "Region growing stops at this fraction of the way from the lung's proton signal to the tissue's. It "
        "lies between 0 and 1.",
    )


@dataclass(frozen=True, eq=False, repr=False)
class Cavity:
    """The lungs, where they lie in the proton image.

    Attributes
    ----------
    method : {"automatic", "region_growing", "spatial_fcm"}
        How they were found.
    grid : Grid
        The proton image's grid.
    fraction : Volume
        The fraction of each voxel that is lung, on a coarsened and cropped grid.
    rough : Volume
        The same by the network, whatever the method is.
    image : Volume
        The coarsened proton image, with axes "SPL".
    right, left : Volume
        The fraction of each lung by the network, on a cropped grid. Every method starts from them.
    model_sha256 : str
        The digest of the network's weights.
    is_shipped_model : bool
        False when a site's own weights were used.
    seeds : tuple of point
        Where region growing started, in patient mm.
    flags : tuple of Flag
        A doubt, if the region grown differs much from the automatic cavity.
    """

    method: CavityMethod
    grid: Grid
    fraction: Volume
    rough: Volume
    image: Volume
    right: Volume
    left: Volume
    model_sha256: str
    is_shipped_model: bool
    seeds: tuple[Point, ...] = ()
    flags: tuple[Flag, ...] = ()

    # Only figures and the papers' methods need these three, so an automatic analysis does not wait for them.
    @cached_property
    def darkness(self) -> Volume:
        """`image` without coil shading: 0 for the surrounding tissue and 1 for lung."""
        return find_darkness(self.image, self.rough)

    @cached_property
    def mask(self) -> Volume:
        """The voxels that are at least half lung, on the proton image's own grid."""
        return self.lungs.with_array(self.lungs.array > 0)

    @cached_property
    def lungs(self) -> Volume:
        """`mask`, with 1 for the right lung and 2 for the left."""
        if self.method != "region_growing":
            return _labels(self.right, self.left, self.grid)
        turned = self.grid.reoriented("SPL")
        return split_sides(Volume(tidied(self.fraction, turned), turned).on(self.grid))


def _smoothed(fraction: Volume) -> Volume:
    """Noise frays an edge that was settled voxel by voxel."""
    return fraction.with_array(blurred(fraction.array, EDGE_BLUR_MM, fraction.grid))


def _labels(right: Volume, left: Volume, grid: Grid) -> Volume:
    turned = grid.reoriented("SPL")
    on_right, on_left = (refined(_smoothed(side), turned) for side in (right, left))
    labels = (on_right + on_left >= 0.5) * np.where(on_left > on_right, np.uint8(LEFT), np.uint8(RIGHT))
    return Volume(labels, turned).on(grid)


def _coarse(proton: Volume) -> Volume:
    return coarsened(proton.with_array(np.nan_to_num(proton.array, posinf=0, neginf=0)).reoriented("SPL"))


def _fractions(network: Network, image: Volume) -> tuple[Volume, Volume]:
    """Of the right and of the left lung, cropped to them."""
    right, left = predict_lungs(network, image)
    found = right + left >= 0.5
    box = bounding_box(found | (not found.any()), np.ceil(_MARGIN_MM / image.spacing_mm).astype(int))
    chest, is_left = cropped(image, box), left[box] > right[box]
    lung = settle_edge(chest, right[box] + left[box])
    return chest.with_array(lung * ~is_left), chest.with_array(lung * is_left)


def label_lungs(network: Network, proton: Volume) -> Volume:
    """Label a proton image with a network that is in memory, as `find_cavity` does with a file.

    Parameters
    ----------
    network : callable
        From an image to its scores for background, right lung and left lung.
    proton : Volume
        The proton image.

    Returns
    -------
    Volume
        1 for the right lung and 2 for the left, on the image's grid. It may be empty.
    """
    return _labels(*_fractions(network, _coarse(proton)), proton.grid)


@stage
def _automatic(proton: Volume, model: str | None) -> Cavity:
    opened, image = open_model("cavity", model), _coarse(proton)
    right, left = _fractions(opened.network, image)
    fraction = _smoothed(right.with_array(right.array + left.array))
    return Cavity("automatic", proton.grid, fraction, fraction, image, right, left, opened.sha256, not model)


def find_cavity(
    proton: Volume, settings: CavitySettings | None = None, *, seeds: Sequence[Point] = ()
) -> Cavity:
    """Find the lungs in a proton image alone.

    Zha et al. 2016 (step 1) grow a region from seeds, which is `cavity_method="region_growing"`. The default
    needs no seeds: a U-Net, trained on simulated chests, gives the fraction of each voxel that is lung.
    Spatial fuzzy c-means needs the gas image too, so here it gives that cavity, from which it starts.

    Parameters
    ----------
    proton : Volume
        The proton image, of any orientation, spacing and intensity scale.
    settings : CavitySettings, optional
        The method, the network's weights and the threshold of region growing.
    seeds : sequence of point
        Points inside the lungs, in patient mm. If any are given, the region is grown from them.

    Returns
    -------
    Cavity
        Its `lungs` are labels on the proton image's grid.

    Raises
    ------
    InputError
        If the image shows no lungs, or a seed is not in one.
    """
    check_type("proton", proton, Volume)
    check_type("settings", settings, CavitySettings | None)
    points = picked_points(seeds, (3,), "seeds")
    settings = settings or CavitySettings()
    found = _automatic(proton, settings.cavity_model)
    # A person's seeds can do without the network's lungs.
    if (
        not len(points)
        and np.count_nonzero(found.fraction.array >= 0.5) * found.image.grid.voxel_ml < _LEAST_LUNG_ML
    ):
        raise InputError(
            "No lungs were found in the proton image. Check that it is the anatomical scan of the chest, "
            "that the gas and proton inputs are not swapped, and its voxel size; or give a lung mask."
        )
    if not len(points) and settings.cavity_method != "region_growing":
        return replace(found, method=settings.cavity_method)
    growth = prepare_growth(found.image, found.fraction)
    points = points if len(points) else growth.seeds_mm
    proton.grid.check_inside(points, name="Seed", image="proton")
    grown, flags = grow_cavity(growth, points, threshold=settings.growing_threshold)
    picked = tuple((x, y, z) for x, y, z in points.tolist())
    return replace(found, method="region_growing", fraction=grown, seeds=picked, flags=flags)
