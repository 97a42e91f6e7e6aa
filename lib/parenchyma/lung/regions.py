"""Where the defects are: by side, by thirds, by slice, by any label image, and one by one."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np
from scipy import ndimage

from parenchyma.errors import InputError
from parenchyma.image.grid import Grid
from parenchyma.image.morphology import bounding_box
from parenchyma.image.volume import Volume, on_grid
from parenchyma.lung.inputs import lungs_on
from parenchyma.lung.lobes import LOBES
from parenchyma.lung.registration.transform import Registration
from parenchyma.lung.sides import LEFT, RIGHT, split_sides
from parenchyma.masks import label_image, on_same_voxels, place_mask
from parenchyma.reuse import stage

# The direction in the patient (LPS) that each set of thirds runs along.
THIRDS = {
    ("apical", "mid", "basal"): (0, 0, -1),
    ("anterior", "middle", "posterior"): (0, 1, 0),
}


@dataclass(frozen=True)
class Region:
    """The defects in one part of the lungs.

    Attributes
    ----------
    vdp_percent : float or None
        Its defect volume as a percentage of its lung volume. None when it holds no lung.
    lung_volume_ml, defect_volume_ml : float
        The two volumes, in mL.
    """

    vdp_percent: float | None
    lung_volume_ml: float
    defect_volume_ml: float

    def to_dict(self) -> dict[str, float | None]:
        """Return the three values by name."""
        return asdict(self)


def _region(lung_voxels: float, defect_voxels: float, grid: Grid) -> Region:
    vdp_percent = float(100 * defect_voxels / lung_voxels) if lung_voxels else None
    return Region(vdp_percent, float(lung_voxels * grid.voxel_ml), float(defect_voxels * grid.voxel_ml))


def _on_one_grid(defects: Volume, lungs: Volume) -> tuple[Volume, Volume]:
    """The defects inside the lungs as a mask, and the lungs labelled by side, in the order of `defects`."""
    lungs = lungs_on(defects, lungs)
    sides = lungs if lungs.array.max() == LEFT else split_sides(lungs)
    return defects.with_array((defects.array > 0) & (lungs.array > 0)), sides


def _by_label(
    labels: np.ndarray, defect: np.ndarray, names: Mapping[int, str], grid: Grid
) -> dict[str, Region]:
    own = {name: defect[labels == label] for label, name in names.items()}
    return {name: _region(part.size, int(part.sum()), grid) for name, part in own.items()}


def _thirds(position_mm: np.ndarray, defect: np.ndarray, grid: Grid) -> list[Region]:
    """A layer of voxels that straddles a boundary is shared, so thick slices give equal volumes too."""
    layers = np.round((position_mm - position_mm.min()) * 10).astype(int)
    lung_so_far, defect_so_far = (np.append(0, np.bincount(layers, w).cumsum()) for w in (None, defect))
    at_boundaries = np.interp(np.linspace(0, defect.size, 4), lung_so_far, defect_so_far)
    return [_region(defect.size / 3, count, grid) for count in np.diff(at_boundaries)]


def regional_vdp(
    defects: Volume, lungs: Volume, labels: Volume | None = None, *, lobes: Volume | None = None
) -> dict[str, Region]:
    """Measure VDP by side, in thirds of equal volume (Zha et al. 2016, figure 7), and by any labels.

    Parameters
    ----------
    defects : Volume
        The defect mask.
    lungs : Volume
        1 for the right lung and 2 for the left, on the same voxels in any order. Any other mask, such as one
        of 0 and 1, is split into sides first.
    labels : Volume, optional
        Any label image on those voxels, such as segments.
    lobes : Volume, optional
        The lobes on those voxels, numbered as by `estimate_lobes`.

    Returns
    -------
    dict of Region
        "right", "left", "apical", "mid", "basal", "anterior", "middle" and "posterior"; then the lobes, from
        "right_upper_lobe" to "left_lower_lobe"; then "label_N" for each label,
        and "unlabelled" for lung that `labels` leaves at 0.
    """
    defects, lungs = _on_one_grid(defects, lungs)
    grid, inside = lungs.grid, lungs.array > 0
    defect = defects.array[inside]
    regions = _by_label(lungs.array[inside], defect, {RIGHT: "right", LEFT: "left"}, grid)
    indices = np.nonzero(inside)
    for names, direction in THIRDS.items():
        steps_mm = np.asarray(direction) @ grid.affine[:3, :3]
        position_mm = indices[0] * steps_mm[0] + indices[1] * steps_mm[1] + indices[2] * steps_mm[2]
        regions.update(zip(names, _thirds(position_mm, defect, grid), strict=True))
    if lobes is not None:
        own = on_grid(lobes, grid, "image of the lobes").array[inside]
        regions.update(_by_label(own, defect, dict(enumerate(LOBES, start=1)), grid))
    if labels is not None:
        own = on_grid(labels, grid, "regions image").array[inside]
        titles = {label: f"label_{label}" if label else "unlabelled" for label in np.unique(own).tolist()}
        regions.update(_by_label(own, defect, titles, grid))
    return regions


def slice_vdp(defects: Volume, lungs: Volume) -> list[Region]:
    """Measure VDP in each slice.

    Parameters
    ----------
    defects : Volume
        The defect mask.
    lungs : Volume
        As for `regional_vdp`.

    Returns
    -------
    list of Region
        One for each slice along the first axis of `defects`.
    """
    defects, lungs = _on_one_grid(defects, lungs)
    counts = (np.count_nonzero(mask.array, axis=(1, 2)) for mask in (lungs, defects))
    return [_region(lung, defect, lungs.grid) for lung, defect in zip(*counts, strict=True)]


def defect_sizes_ml(defects: Volume, lungs: Volume) -> np.ndarray:
    """Measure each defect: the voxels of one lung that are joined by their faces, in 3D.

    Parameters
    ----------
    defects : Volume
        The defect mask.
    lungs : Volume
        As for `regional_vdp`.

    Returns
    -------
    ndarray
        The volumes in mL, largest first.
    """
    defects, lungs = _on_one_grid(defects, lungs)
    box = bounding_box(lungs.array > 0)
    sizes = []
    for side in (RIGHT, LEFT):
        own = defects.array[box] & (lungs.array[box] == side)
        sizes.append(np.bincount(ndimage.label(own)[0][own])[1:])
    return np.sort(np.concatenate(sizes))[::-1] * lungs.grid.voxel_ml


def _through_registration(labels: Volume, lungs: Volume, registration: Registration) -> Volume:
    inside = lungs.array > 0
    points_mm = registration.to_proton(lungs.grid.to_patient(np.argwhere(inside)))
    nearest = labels.grid.to_index(points_mm).round().astype(int).clip(0, np.array(labels.grid.shape) - 1)
    moved = np.zeros(inside.shape, np.int32)
    moved[inside] = labels.array[tuple(nearest.T)]
    return lungs.with_array(moved)


@stage
def place_labels(
    labels: Volume, gas: Volume, proton: Volume | None, lungs: Volume, registration: Registration | None
) -> Volume:
    """Put a user's label image, such as lobes, on the lungs.

    Parameters
    ----------
    labels : Volume
        Whole numbers, with 0 for no region. Those drawn on the proton image's own voxels move with that
        image.
    gas, proton : Volume
        The upright scans, before registration. `proton` may be None.
    lungs : Volume
        The lung mask, on the grid of `gas`.
    registration : Registration or None
        The transform between the two scans.

    Returns
    -------
    Volume
        The labels, on the grid of `gas`.
    """
    labels = label_image(labels)
    on_proton = proton and on_same_voxels(labels, proton.grid)
    if on_gas := on_same_voxels(labels, gas.grid):
        placed = on_gas
    elif on_proton and registration:
        placed = _through_registration(on_proton, lungs, registration)
    else:
        # Refuses an image from another scan.
        place_mask(labels.with_array(labels.array > 0), gas.grid, name="regions image", gas=gas)
        placed = labels.on(gas.grid, labels=True)
    if not placed.array[lungs.array > 0].any():
        raise InputError(
            "The regions image labels no part of the lungs. Check that it was drawn on this scan."
        )
    return placed
