"""How closely the outline of the gas follows a wall.

A defect takes the gas's edge away from the wall, but where gas reaches the wall it stops exactly there. So
the distances from edge to wall have a sharp peak at zero in any disease, and none for another chest.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from parenchyma.image.filters import blurred
from parenchyma.image.grid import Grid
from parenchyma.image.morphology import erode, whole_voxels
from parenchyma.image.resampling import interpolate_points
from parenchyma.image.volume import Volume

_BLUR_MM, _POINTS = 3.0, 1500
_RAY_MM = np.arange(-16, 17, 4.0)
MIRRORS = ("left to right", "front to back", "head to foot")


def sample(image: Volume, points_mm: np.ndarray) -> np.ndarray:
    """Interpolate an image linearly at positions in the patient.

    Parameters
    ----------
    image : Volume
        The image. Its outermost values extend beyond it.
    points_mm : ndarray, shape (..., 3)
        Patient positions, in mm.

    Returns
    -------
    ndarray, shape (...)
        The values.
    """
    return interpolate_points(image.array, np.moveaxis(image.grid.to_index(points_mm), -1, 0))


def centroid_mm(image: Volume) -> np.ndarray:
    """Find an image's centre of mass.

    Parameters
    ----------
    image : Volume
        Fractions of each voxel, which are not all 0.

    Returns
    -------
    ndarray, shape (3,)
        Its patient position, in mm.
    """
    profiles = (image.array.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1)))
    return image.grid.to_patient([np.average(np.arange(len(mass)), weights=mass) for mass in profiles])


def subsample(mask: np.ndarray, most: int) -> np.ndarray:
    """Choose voxels evenly from a mask. Golden-ratio steps cannot alias with its rows.

    Parameters
    ----------
    mask : ndarray of bool
        The mask.
    most : int
        About how many voxels are wanted.

    Returns
    -------
    ndarray of int, shape (voxel, 3)
        Their indices.
    """
    places = np.flatnonzero(mask)
    chosen = places[places * 0.6180339887 % 1 < most / max(len(places), 1)]
    return np.column_stack(np.unravel_index(chosen, mask.shape))


def downhill(image: Volume, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the way in which a smooth image falls, within the slice if slices are thick.

    Parameters
    ----------
    image : Volume
        The image.
    points_mm : ndarray, shape (point, 3)
        Patient positions, in mm.

    Returns
    -------
    directions : ndarray, shape (point, 3)
        Unit vectors along the patient's axes.
    slopes : ndarray, shape (point,)
        The fall per mm.
    """
    grid = image.grid
    steps = (grid.affine[:3, :3] * whole_voxels(1e-3, grid)).T
    falls = (sample(image, points_mm - steps[:, None]) - sample(image, points_mm + steps[:, None])).T
    gradients = falls / (2 * grid.spacing_mm**2) @ steps
    slopes = np.linalg.norm(gradients, axis=1).clip(1e-6)
    return gradients / slopes[:, None], slopes


@dataclass(frozen=True, eq=False, repr=False)
class Outline:
    """Points on the edge of the gas.

    Attributes
    ----------
    points_mm, normals : ndarray, shape (point, 3)
        Their patient positions in mm, and the unit vectors that point out of the gas.
    weights : ndarray, shape (point,)
        The squared slope at each, so that mottle and the slanting ends of thick slices count for little.
    """

    points_mm: np.ndarray
    normals: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, gas: Volume) -> "Outline":
        """Trace the gas at half height.

        Parameters
        ----------
        gas : Volume
            The fraction of each voxel that is ventilated, from 0 to 1.

        Returns
        -------
        Outline
            About 1500 points.
        """
        reach = whole_voxels(1e-3, gas.grid)
        smooth = gas.with_array(blurred(gas.array, _BLUR_MM * reach, gas.grid))
        inside = smooth.array >= 0.5
        points_mm = gas.grid.to_patient(subsample(inside & ~erode(inside, reach), _POINTS))
        normals, slopes = downhill(smooth, points_mm)
        to_edge_mm = ((sample(smooth, points_mm) - 0.5) / slopes).clip(0, np.median(gas.spacing_mm))
        return cls(points_mm + normals * to_edge_mm[:, None], normals, slopes**2)

    def widened(self, by_mm: float) -> "Outline":
        """Move every point outwards.

        Parameters
        ----------
        by_mm : float
            How far, in mm.

        Returns
        -------
        Outline
            The moved points.
        """
        return replace(self, points_mm=self.points_mm + by_mm * self.normals)

    def gaps_mm(self, cavity: Volume, move: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """Measure how far a cavity's wall lies beyond each point, along its normal.

        Parameters
        ----------
        cavity : Volume
            The fraction of each voxel that is lung, on any grid.
        move : callable, optional
            Takes positions in the gas image to those in `cavity`, both in mm.

        Returns
        -------
        ndarray, shape (point,)
            In mm: below 0 for gas outside the cavity, and infinite where no wall is within 16 mm.
        """
        height = sample(cavity, move(self.points_mm + _RAY_MM[:, None, None] * self.normals)) - 0.5
        crosses = (height[:-1] >= 0) & (height[1:] < 0)
        part = height[:-1] / np.where(crosses, height[:-1] - height[1:], 1)
        gaps_mm = np.where(crosses, _RAY_MM[:-1, None] + part * np.diff(_RAY_MM)[0], np.inf)
        return np.take_along_axis(gaps_mm, np.abs(gaps_mm).argmin(axis=0)[None], 0)[0]

    def along(self, cavity: Volume, move: Callable[[np.ndarray], np.ndarray]) -> "Outline":
        """Keep the edge that runs parallel to a cavity's wall. A defect's border meets the wall at an angle.

        Parameters
        ----------
        cavity, move
            As for `gaps_mm`.

        Returns
        -------
        Outline
            The same points. A weight is halved at an angle of about 25 degrees.
        """
        gaps_mm = np.nan_to_num(self.gaps_mm(cavity, move), posinf=0)
        facing, _ = downhill(cavity, move(self.points_mm + gaps_mm[:, None] * self.normals))
        return replace(self, weights=self.weights * (facing * self.normals).sum(axis=1).clip(0) ** 8)

    def on_wall(self, gaps_mm: np.ndarray, within_mm: tuple[float, float]) -> float:
        """Weigh the edge that lies on a wall.

        Parameters
        ----------
        gaps_mm, within_mm
            As for `on_wall_percent`.

        Returns
        -------
        float
            The sum of those points' weights.
        """
        return float(self.weights[(within_mm[0] < gaps_mm) & (gaps_mm < within_mm[1])].sum())

    def on_wall_percent(self, gaps_mm: np.ndarray, within_mm: tuple[float, float] = (-3, 3)) -> float:
        """Measure how much of the edge that is near a wall lies on it.

        Parameters
        ----------
        gaps_mm : ndarray, shape (point,)
            What `gaps_mm` gave.
        within_mm : tuple of float
            The least and the largest gap that count as on the wall, in mm.

        Returns
        -------
        float
            In percent. Unrelated outlines give 20 to 40.
        """
        near = self.weights[np.isfinite(gaps_mm)].sum()
        return 100 * self.on_wall(gaps_mm, within_mm) / float(near) if near else 0.0


def mirrored(image: Volume, axis: int, centre_mm: np.ndarray) -> Volume:
    """Reflect an image along one of the patient's axes.

    Parameters
    ----------
    image : Volume
        The image.
    axis : int
        The index into `MIRRORS`.
    centre_mm : ndarray, shape (3,)
        A point on the mirror.

    Returns
    -------
    Volume
        The same array, on a reflected grid.
    """
    reflection = np.eye(4)
    reflection[axis, [axis, 3]] = -1, 2 * centre_mm[axis]
    return Volume(image.array, Grid(image.grid.shape, reflection @ image.grid.affine))
