"""Where each point of the gas image lies in the proton image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from parenchyma.errors import check_type
from parenchyma.image.filters import as_seen_on
from parenchyma.image.grid import Grid
from parenchyma.image.morphology import bounding_box, uncropped
from parenchyma.image.resampling import axis_positions, cropped, interpolate_axes, interpolate_points
from parenchyma.image.volume import Volume

RegistrationMethod = Literal["deformable", "affine", "landmarks", "none"]
_LATTICE_MM = 18.0
# Few enough to stay in the processor's cache.
_VOXELS_AT_ONCE = 50_000


@dataclass(frozen=True, eq=False, repr=False)
class Registration:
    """A smooth displacement from the gas image to the proton image, beyond what their headers say.

    Attributes
    ----------
    method : {"deformable", "affine", "landmarks", "none"}
        How it was found.
    grid : Grid
        The gas image's grid.
    displacement_mm : ndarray, shape (slice, row, column, 3)
        The displacement along the patient's axes, in mm, on an even lattice that runs from the first voxel of
        `grid` to its last. It is linear in between, so an affine transform is exact.
    landmark_residual_mm : float or None
        The root-mean-square distance that is left between the pairs of landmarks, in mm.
    """

    method: RegistrationMethod
    grid: Grid
    displacement_mm: np.ndarray
    landmark_residual_mm: float | None = None

    @classmethod
    def from_function(
        cls,
        method: RegistrationMethod,
        grid: Grid,
        displacement: Callable[[np.ndarray], np.ndarray] = np.zeros_like,
        *,
        landmark_residual_mm: float | None = None,
    ) -> "Registration":
        """Sample a displacement on the lattice, every 18 mm or less.

        Parameters
        ----------
        method : {"deformable", "affine", "landmarks", "none"}
            How the displacement was found.
        grid : Grid
            The gas image's grid.
        displacement : callable
            Takes (point, 3) positions in the gas image and gives (point, 3) displacements, both in mm. By
            default nothing moves.
        landmark_residual_mm : float, optional
            The residual of a landmark fit, in mm.

        Returns
        -------
        Registration
            The sampled displacement.
        """
        counts = np.ceil((np.array(grid.shape) - 1) * grid.spacing_mm / _LATTICE_MM).astype(int) + 1
        axes = [np.linspace(0, n - 1, count) for n, count in zip(grid.shape, counts, strict=True)]
        points = grid.to_patient(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1))
        steps = displacement(points.reshape(-1, 3)).reshape(points.shape)
        return cls(method, grid, steps, landmark_residual_mm)

    @property
    def _lattice_steps(self) -> np.ndarray:
        """Lattice cells for each gas voxel."""
        return (np.array(self.displacement_mm.shape[:3]) - 1) / np.maximum(np.array(self.grid.shape) - 1, 1)

    def to_proton(self, points_mm: ArrayLike) -> np.ndarray:
        """Find where points of the gas image lie in the proton image.

        Parameters
        ----------
        points_mm : array_like, shape (..., 3)
            Patient positions in the gas image, in mm.

        Returns
        -------
        ndarray, shape (..., 3)
            Patient positions in the proton image, in mm.
        """
        points = np.asarray(points_mm, dtype=float)
        cells = (self.grid.to_index(points.reshape(-1, 3)) * self._lattice_steps).T
        steps = [
            ndimage.map_coordinates(self.displacement_mm[..., axis], cells, order=1, mode="nearest")
            for axis in range(3)
        ]
        return points + np.stack(steps, axis=-1).reshape(points.shape)

    def apply(self, image: Volume, grid: Grid | None = None) -> Volume:
        """Warp an image from the proton scan's space to the gas scan's.

        Parameters
        ----------
        image : Volume
            The proton image, or a map made from it, on any grid.
        grid : Grid, optional
            A grid that is parallel to the gas image's, such as a coarsened one. By default, the gas image's
            own.

        Returns
        -------
        Volume
            The image blurred to the resolution of `grid` and interpolated linearly. It is 0 outside its own
            field of view.
        """
        check_type("image", image, Volume)
        check_type("grid", grid, Grid | None)
        grid = grid or self.grid
        if grid.axes != self.grid.axes:
            return self.apply(image, grid.reoriented(self.grid.axes)).on(grid)
        source = as_seen_on(image, grid)
        if not self.displacement_mm.any():
            return source.on(grid)
        steps = self._lattice_steps
        lattice = np.moveaxis(np.indices(self.displacement_mm.shape[:3]), 0, -1) / np.where(steps, steps, 1)
        origins = image.grid.to_index(self.grid.to_patient(lattice) + self.displacement_mm).astype(np.float32)
        # Only the box that the image reaches is sampled, which for a cavity is a small part of the grid.
        slack = 2 * _LATTICE_MM / image.spacing_mm + 1
        reached = ((origins > -slack) & (origins < slack + image.grid.shape)).all(axis=-1)
        cells = bounding_box(reached | (not reached.any()))
        positions = list(map(np.multiply, axis_positions(grid, self.grid), steps))
        box = tuple(
            slice(*np.searchsorted(along, (side.start - 1, side.stop)))
            for along, side in zip(positions, cells, strict=True)
        )
        slices, rows, columns = (along[side] for along, side in zip(positions, box, strict=True))
        voxels = slices.size * rows.size * columns.size
        slabs = np.array_split(slices, min(len(slices), 1 + voxels // _VOXELS_AT_ONCE))
        planes = [
            interpolate_axes(origins[..., axis], (range(len(origins)), rows, columns)) for axis in range(3)
        ]
        moved = [_sampled(source.array, [interpolate_axes(one, [slab]) for one in planes]) for slab in slabs]
        return Volume(uncropped(np.concatenate(moved), box, grid.shape), grid, nucleus=image.nucleus)

    def apply_to_mask(self, mask: Volume) -> Volume:
        """Warp a mask from the proton scan's space to the gas scan's.

        Its signed distance is what is interpolated, which fills in between thick slices.

        Parameters
        ----------
        mask : Volume
            A mask that is not empty, on any grid. Every label counts as inside.

        Returns
        -------
        Volume
            Booleans on the gas image's grid.
        """
        check_type("mask", mask, Volume)
        part = cropped(mask, bounding_box(mask.array, 2))
        inside, outside = (
            ndimage.distance_transform_edt(side, part.spacing_mm)
            for side in (part.array > 0, part.array <= 0)
        )
        return Volume(self.apply(part.with_array(inside - outside)).array > 0, self.grid)


def _sampled(values: np.ndarray, indices: Sequence[np.ndarray]) -> np.ndarray:
    # SimpleITK's Resample is slower (benchmarks/kernels.py), and ends the image at half a voxel.
    # An edge voxel extends by its own width, since a small movement should not empty an outermost slice.
    covered = np.logical_and.reduce([(i > -1) & (i < n) for i, n in zip(indices, values.shape, strict=True)])
    return interpolate_points(values, indices) * covered
