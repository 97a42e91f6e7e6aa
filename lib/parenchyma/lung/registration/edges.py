"""Automatic registration, by fitting the edge of the gas to the wall of the cavity.

Gas cannot lie outside the cavity, but the cavity may well lack gas. So an edge of gas beyond the wall
has a high cost, while one that lies deep inside is taken for the border of a defect and gets no weight.
"""

from copy import copy
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from parenchyma.image.filters import EDGE_BLUR_MM, as_seen_on, blurred, one_thread
from parenchyma.image.grid import Grid
from parenchyma.image.resampling import cropped, interpolate_points
from parenchyma.image.volume import Volume
from parenchyma.lung.registration.outline import MIRRORS, Outline, centroid_mm, downhill, mirrored, subsample
from parenchyma.lung.registration.tracing import TracedGas
from parenchyma.lung.registration.transform import Registration


class _Scale(NamedTuple):
    extra_blur_mm: float
    points: int
    # An edge this far in, on a scale of 0 at the wall to 1 in the cavity's interior, is a defect's border.
    defect_depth: float
    # Gas beyond the wall that exceeds the cavity's fraction by this much is an airway or a ghost.
    outlier_excess: float


_WIDE, _SHARP, _FINAL = _Scale(5, 1000, 0.7, 1.0), _Scale(0, 1600, 0.6, 0.45), _Scale(0, 4000, 0.5, 0.8)
_BOTH_WIDE, _BOTH_SHARP, _BOTH_FINAL = _Scale(5, 1000, 3, 1.5), _Scale(0, 1600, 3, 1.5), _Scale(0, 4000, 2, 1)
_EDGE_FRACTIONS = (0.2, 0.75)
# Steepens the gas's fraction about its half height, so that mottled lung counts as full.
_GAS_CONTRAST = 1.5
_SEARCH_MM = np.arange(-32, 33, 8.0)
# How much taller the lungs may be in the proton scan. They widen by a quarter as much.
_INFLATIONS = (0.0, -0.08, 0.08, -0.16, 0.16, 0.24)
_INFLATION_STRAIN = np.diag([0.25, 0.25, 1.0])
# The prior: SDs of the movement between two breath-holds.
_SHIFT_SD_MM, _ROTATION_SD, _INFLATION_SD, _STRETCH_SD, _SHEAR_SD = 50.0, 0.04, 0.08, 0.015, 0.01
# Real chests stretch more than the fit lets them, since it must not shrink a cavity away from its defects.
_REAL_STRETCH_SD = 0.03
# Along the patient's axes: the diaphragm moves most.
_BASIS_SDS_MM, _BASIS_SPACING_MM = (2.0, 2.0, 3.0), 60.0
# Weighs the data against the prior: this much edge counts as one measurement.
_EVIDENCE_MM3 = 80.0
# The headers stand unless a fit saves about what 2 mm of movement costs, for each point that is on the wall.
_LEAST_GAIN = 0.005
_CURVATURE_POINTS = 1200
# A point and its six neighbours, for central differences.
_STENCIL_MM = np.concatenate([np.zeros((1, 3)), np.eye(3), -np.eye(3)], dtype=np.float32)
# With this percentage of the gas's edge on the wall, no other reading of the two images is tried.
_CLOSE_FIT_PERCENT = 85.0
# How much more of the edge a mirrored cavity, or a rind without gas, must put on the wall to be believed.
_MIRROR_GAIN_PERCENT, _RIND_GAIN_PERCENT = 5.0, 10.0
_RINDS_MM, _LEAST_RIND_FIT_PERCENT = (5.0, 7.5, 10.0, 12.5), 65.0


@dataclass(frozen=True)
class EdgeMatch:
    """What the affine fit shows of whether the two images are of one chest.

    Attributes
    ----------
    on_wall_percent : float
        How much of the gas's edge that runs along the wall lies within 3 mm of it, beyond any rind.
    distortion : float
        How unlike the change between two breath-holds the fit's stretch and rotation are, in SDs.
    rind_mm : float
        How far the gas stops short of the wall all round, in mm. It is 0 unless that fits clearly better.
    better_mirrored : str or None
        The way, such as "left to right", in which the proton image fits clearly better when mirrored.
    """

    on_wall_percent: float
    distortion: float = 0.0
    rind_mm: float = 0.0
    better_mirrored: str | None = None


def _squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(point, other). Importing scipy.spatial for this would take longer than the whole fit."""
    points, others = points.astype(np.float32), others.astype(np.float32)
    return points @ (-2 * others.T) + (others**2).sum(axis=1) + (points**2).sum(axis=1)[:, None]


@cache
def _strain_precision(stretch_sd: float) -> np.ndarray:
    """The inverse covariance of the nine linear weights."""
    units = np.eye(9).reshape(3, 3, 3, 3)
    modes = [_INFLATION_SD * _INFLATION_STRAIN, *(stretch_sd * units[i, i] for i in range(3))]
    for i, j in ((0, 1), (0, 2), (1, 2)):
        modes += [_ROTATION_SD * (units[i, j] - units[j, i]), _SHEAR_SD * (units[i, j] + units[j, i])]
    linear = np.reshape(modes, (-1, 9))
    return np.linalg.inv(linear.T @ linear)


@dataclass(frozen=True, eq=False)
class _Motion:
    """Displacement = features(point) @ weights: translation, linear and Gaussian basis terms."""

    centre_mm: np.ndarray
    basis_centres_mm: np.ndarray

    def features(self, points_mm: np.ndarray) -> np.ndarray:
        squares = _squared_distances(points_mm - self.centre_mm, self.basis_centres_mm - self.centre_mm)
        basis = np.exp(np.maximum(squares * (-1 / _BASIS_SPACING_MM**2), -20))
        return np.column_stack([np.ones(len(points_mm)), points_mm - self.centre_mm, basis])

    def moved(self, weights: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
        return points_mm + (self.features(points_mm.reshape(-1, 3)) @ weights).reshape(points_mm.shape)

    @cached_property
    def precision(self) -> np.ndarray:
        """The inverse covariance of the flattened weights."""
        sds = np.r_[np.full(12, _SHIFT_SD_MM), np.tile(_BASIS_SDS_MM, len(self.basis_centres_mm))]
        precision = np.diag(sds**-2.0)
        precision[3:12, 3:12] = _strain_precision(_STRETCH_SD)
        return precision


class _EdgeFit:
    """The gas's edge and the cavity, blurred alike, and the cost of laying one on the other."""

    def __init__(self, gas: Volume, cavity: Volume, motion: _Motion, scale: _Scale) -> None:
        smooth = blurred(gas.array, scale.extra_blur_mm, gas.grid)
        edge = (smooth > _EDGE_FRACTIONS[0]) & (smooth < _EDGE_FRACTIONS[1])
        voxels = subsample(edge, scale.points)
        self.points_mm, self.fractions = gas.grid.to_patient(voxels), smooth[tuple(voxels.T)]
        self.cavity = cavity.with_array(blurred(cavity.array, scale.extra_blur_mm, cavity.grid))
        self.features = motion.features(self.points_mm).T.astype(np.float32, order="C")
        self.precision = motion.precision
        self.evidence = edge.sum() * 1000 * gas.grid.voxel_ml / max(len(voxels), 1) / _EVIDENCE_MM3
        self.scale, self.smooth = scale, gas.with_array(smooth)

    def with_rind(self, rind_mm: float) -> "_EdgeFit":
        """The fit of a wall that lies this far beyond the gas's edge."""
        fit = copy(self)
        fit.points_mm = self.points_mm + rind_mm * downhill(self.smooth, self.points_mm)[0]
        return fit

    def with_mirror(self, axis: int, centre_mm: np.ndarray) -> "_EdgeFit":
        fit = copy(self)
        fit.cavity = mirrored(self.cavity, axis, centre_mm)
        return fit

    def _excess(self, weights: np.ndarray, offsets_mm: np.ndarray) -> np.ndarray:
        """The cavity's fraction over the gas's, as (..., offset, point): above 0 inside the wall."""
        grid = self.cavity.grid
        to_index = np.linalg.inv(grid.affine[:3, :3]).astype(np.float32)
        steps = to_index @ np.swapaxes(weights, -1, -2).astype(np.float32) @ self.features
        moved = np.moveaxis(steps + grid.to_index(self.points_mm).T.astype(np.float32), -2, 0)
        indices = [
            along[..., None, :] + offsets[:, None]
            for along, offsets in zip(moved, to_index @ offsets_mm.T, strict=True)
        ]
        return interpolate_points(self.cavity.array, indices) - self.fractions

    def _biweight(self, excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights' roots, and the costs. Tukey's limit is near inside the wall, and far outside."""
        limit = np.where(
            excess > 0, self.scale.defect_depth * (1 - self.fractions), self.scale.outlier_excess
        )
        root = (1 - (excess / limit) ** 2).clip(0)
        return root, limit**2 / 3 * (1 - root * root * root)

    def cost(self, weights: np.ndarray) -> np.ndarray:
        """Of each of a stack of weights, which are (..., feature, 3)."""
        misfit = self._biweight(self._excess(weights, _STENCIL_MM[:1]))[1].sum(axis=(-2, -1))
        flat = weights.reshape(*weights.shape[:-2], -1)
        return self.evidence * misfit + (flat @ self.precision * flat).sum(axis=-1)

    def support(self, weights: np.ndarray) -> float:
        """How many measurements lie on the wall, which is fewer in disease and in a small chest."""
        return self.evidence * float((self._biweight(self._excess(weights, _STENCIL_MM[:1]))[0] ** 2).sum())

    def improved(self, weights: np.ndarray, rounds: int) -> np.ndarray:
        """Each of a stack of weights, after reweighted Gauss-Newton steps."""
        stack = weights.reshape(-1, *weights.shape[-2:])
        for _ in range(rounds):
            samples = self._excess(stack, _STENCIL_MM)
            root = float(np.sqrt(self.evidence)) * self._biweight(samples[:, :1])[0]
            slopes = root * (samples[:, 1:4] - samples[:, 4:]) / 2
            gradient = self.features @ (slopes * root * samples[:, :1]).mT
            gradient = gradient.reshape(len(stack), -1) + stack.reshape(len(stack), -1) @ self.precision
            # The curvature only sets the length of a step, so a sample of the points will do for it.
            every = max(len(self.fractions) // _CURVATURE_POINTS, 1)
            jacobian = self.features[:, None, ::every] * slopes[:, None, :, ::every]
            jacobian = jacobian.reshape(*gradient.shape, jacobian.shape[-1])
            step = np.linalg.solve(every * (jacobian @ jacobian.mT) + self.precision, gradient[..., None])
            stack = stack - step.reshape(stack.shape)
        return stack.reshape(weights.shape)

    def cheapest(self, stack: np.ndarray) -> np.ndarray:
        """The best of a stack of weights, or of each of several stacks."""
        best = self.cost(stack).argmin(axis=-1)
        return stack[*np.indices(best.shape), best]


def _starts(shifts_mm: np.ndarray) -> np.ndarray:
    """The affine weights of each (inflation, shift)."""
    return np.array([[np.vstack([shift, k * _INFLATION_STRAIN]) for shift in shifts_mm] for k in _INFLATIONS])


def _containing_shift(inner_mm: np.ndarray, cavity: Volume) -> np.ndarray:
    """The shift that puts the most gas in the cavity, which no defect can change. Ties go to the headers."""
    shifts, grid = np.array(list(product(_SEARCH_MM, repeat=3))), cavity.grid
    centred = centroid_mm(cavity) - inner_mm.mean(axis=0)
    if np.abs(centred).max() > _SEARCH_MM[-1] / 2:
        shifts = np.concatenate([shifts, centred + shifts])
    points, steps = (grid.to_index(mm).T for mm in (inner_mm, grid.affine[:3, 3] + shifts))
    nearest = [(point + 0.5 + step[:, None]).astype(int) for point, step in zip(points, steps, strict=True)]
    contained = cavity.array.take(np.ravel_multi_index(nearest, grid.shape, mode="clip")).mean(axis=1)
    return shifts[(contained - 0.2 * np.tanh(np.linalg.norm(shifts, axis=1) / 100)).argmax()]


def _fit_affine(wide: _EdgeFit, sharp: _EdgeFit, inner_mm: np.ndarray) -> np.ndarray:
    """A deeper breath and a basal defect look alike when blurred, so each inflation is fitted sharply."""
    starts = _starts(_containing_shift(inner_mm, wide.cavity) + np.outer(_SEARCH_MM, (0, 0, 1)))
    fits = sharp.improved(wide.improved(wide.cheapest(starts), 4), 4)
    costs = sharp.cost(fits)
    cheapest = fits[costs.argmin()]
    best, identity = sharp.improved(cheapest, 4), np.zeros((4, 3))
    before, after = sharp.cost(np.stack([identity, best]))
    if before - after <= (least_gain := _LEAST_GAIN * sharp.support(best)):
        return identity
    # With no gas at the diaphragm, unlike fits can tie. Their mean errs least, and noise cannot flip it.
    return best + np.average(
        fits - cheapest, axis=0, weights=np.exp((costs.min() - costs) / (least_gain or 1))
    )


def _weigh_alternatives(
    wide: _EdgeFit, sharp: _EdgeFit, outline: Outline, motion: _Motion, weights: np.ndarray
) -> tuple[EdgeMatch, np.ndarray]:
    """Try a rind and a mirrored cavity from the affine fit. A rind is adopted, with its own weights."""

    def on_wall(fit: _EdgeFit, weights: np.ndarray, rind_mm: float = 0) -> float:
        gaps_mm = outline.widened(rind_mm).gaps_mm(fit.cavity, partial(motion.moved, weights))
        return outline.on_wall_percent(gaps_mm)

    def matched(weights: np.ndarray, rind_mm: float = 0, mirror: str | None = None) -> EdgeMatch:
        move, strain = partial(motion.moved, weights), weights[1:].ravel()
        edge = outline.widened(rind_mm).along(sharp.cavity, move)
        distortion = float(np.sqrt(strain @ _strain_precision(_REAL_STRETCH_SD) @ strain))
        return EdgeMatch(edge.on_wall_percent(edge.gaps_mm(sharp.cavity, move)), distortion, rind_mm, mirror)

    own = on_wall(sharp, weights)
    if own > _CLOSE_FIT_PERCENT:
        return matched(weights), weights
    # Without the rind, the fit has shrunk the cavity to reach the gas.
    unstrained, rinds = weights * [[1], [0], [0], [0]], []
    for rind_mm in _RINDS_MM:
        fitted = sharp.with_rind(rind_mm).improved(wide.with_rind(rind_mm).improved(unstrained, 3), 4)
        rinds.append((on_wall(sharp, fitted, rind_mm), rind_mm, fitted))
    percent, rind_mm, fitted = max(rinds, key=lambda rind: rind[0])
    if percent > max(own + _RIND_GAIN_PERCENT, _LEAST_RIND_FIT_PERCENT):
        return matched(fitted, rind_mm), fitted
    centre_mm, mirrors = centroid_mm(sharp.cavity), {}
    centred = np.vstack([centre_mm - motion.centre_mm, np.zeros((3, 3))])
    for axis, way in enumerate(MIRRORS):
        blunt, fit = wide.with_mirror(axis, centre_mm), sharp.with_mirror(axis, centre_mm)
        start = blunt.cheapest(np.stack([unstrained, centred]))
        mirrors[way] = on_wall(fit, fit.improved(blunt.improved(start, 5), 5))
    way = max(mirrors, key=mirrors.__getitem__)
    return matched(weights, mirror=way if mirrors[way] > own + _MIRROR_GAIN_PERCENT else None), weights


def _basis_centres(inner_mm: np.ndarray) -> np.ndarray:
    """A lattice round the gas only, so that lung far from any gas follows the affine transform."""
    steps = _BASIS_SPACING_MM * np.arange(-3.5, 4)
    centres = inner_mm.mean(axis=0) + np.array(list(product(steps, repeat=3)))
    return centres[_squared_distances(centres, inner_mm).min(axis=1) < (0.8 * _BASIS_SPACING_MM) ** 2]


def fit_edges(
    traced: TracedGas, cavity: Volume, grid: Grid, *, deformable: bool = True
) -> tuple[Registration, EdgeMatch]:
    """Register the proton image's cavity to the gas, with no landmarks.

    This takes the place of the manual landmarks of Zha et al. 2016. The edge of the gas is fitted to the
    cavity's wall by Gauss-Newton steps under Tukey's biweight, with a Gaussian prior on the movement between
    two breath-holds. An affine fit from several starts comes first. If it gains too little over the headers,
    nothing is moved. Where the edge fits far better at an even distance inside the wall, it is left there.

    Parameters
    ----------
    traced : TracedGas
        The gas and its edge.
    cavity : Volume
        The fraction of each voxel that is lung in the proton image. It is sampled by position in the patient,
        so it may lie on any grid.
    grid : Grid
        The gas image's own grid.
    deformable : bool
        Whether to refine the affine fit with Gaussian basis functions, 60 mm apart.

    Returns
    -------
    registration : Registration
        The displacement from the gas image to the proton image.
    match : EdgeMatch
        How well the affine fit matched, which a deformable one would hide.
    """
    gas, outline = cropped(traced.fraction, traced.box), traced.outline
    inner_mm = gas.grid.to_patient(subsample(gas.array > 0.5, 300))
    steeper = (0.5 + _GAS_CONTRAST * (gas.array - 0.5)).clip(0, 1)
    gas = gas.with_array(blurred(steeper, EDGE_BLUR_MM, gas.grid))
    cavity = as_seen_on(cavity, gas.grid)
    motion = _Motion(inner_mm.mean(axis=0), np.empty((0, 3)))
    with one_thread():
        wide, sharp = _EdgeFit(gas, cavity, motion, _WIDE), _EdgeFit(gas, cavity, motion, _SHARP)
        match, weights = _weigh_alternatives(wide, sharp, outline, motion, _fit_affine(wide, sharp, inner_mm))
        if deformable and weights.any():
            motion = _Motion(motion.centre_mm, _basis_centres(inner_mm))
            weights = np.vstack([weights, np.zeros_like(motion.basis_centres_mm)])
            for scale in (_WIDE, _FINAL):
                weights = _EdgeFit(gas, cavity, motion, scale).with_rind(match.rind_mm).improved(weights, 5)
        registration = Registration.from_function(
            "deformable" if deformable else "affine", grid, lambda points: motion.features(points) @ weights
        )
    return registration, match


def fit_cavities(fixed: Volume, moving: Volume, grid: Grid) -> tuple[Registration, EdgeMatch]:
    """Register the cavities of two visits, by the fit of `fit_edges`.

    Neither cavity has defects, so a wall that falls short costs as much as one that overshoots.

    Parameters
    ----------
    fixed, moving : Volume
        The fraction of each voxel that is lung at each visit, on any grids.
    grid : Grid
        The grid to sample the displacement over, parallel to that of `fixed`.

    Returns
    -------
    registration : Registration
        The displacement from `fixed` to `moving`.
    match : EdgeMatch
        How well the affine fit matched, to within 3 mm, or about three quarters of a larger voxel.
    """
    # A mask's wall is a step, which must be blurred over about a voxel before any voxel lies on it.
    blur_mm = max(EDGE_BLUR_MM, *(0.8 * float(np.median(side.spacing_mm)) for side in (fixed, moving)))
    within_mm = max(3.0, 0.9 * blur_mm)
    fixed, moving = (
        side.with_array(blurred(side.array, blur_mm, side.grid))
        for side in (as_seen_on(fixed, moving.grid), as_seen_on(moving, fixed.grid))
    )
    outline, inner_mm = Outline.of(fixed), fixed.grid.to_patient(subsample(fixed.array > 0.5, 300))
    motion = _Motion(inner_mm.mean(axis=0), np.empty((0, 3)))
    centres_mm = [centroid_mm(side) for side in (fixed, moving)]
    shifts = np.outer((0, 1), centres_mm[1] - centres_mm[0])

    def affine(wide: _EdgeFit, sharp: _EdgeFit, shifts: np.ndarray) -> tuple[float, np.ndarray]:
        weights = sharp.improved(wide.improved(wide.cheapest(_starts(shifts).reshape(-1, 4, 3)), 8), 6)
        gaps_mm = outline.gaps_mm(sharp.cavity, partial(motion.moved, weights))
        return outline.on_wall_percent(gaps_mm, (-within_mm, within_mm)), weights

    with one_thread():
        fits = [_EdgeFit(fixed, moving, motion, scale) for scale in (_BOTH_WIDE, _BOTH_SHARP)]
        own, weights = affine(fits[0], fits[1], shifts)
        mirror = None
        for axis, way in enumerate(MIRRORS if own < _CLOSE_FIT_PERCENT else ()):
            wide, sharp = (fit.with_mirror(axis, centres_mm[1]) for fit in fits)
            mirror = way if affine(wide, sharp, shifts[1:])[0] > own + _MIRROR_GAIN_PERCENT else mirror
        motion = _Motion(motion.centre_mm, _basis_centres(inner_mm))
        weights = np.vstack([weights, np.zeros_like(motion.basis_centres_mm)])
        for scale in (_BOTH_WIDE, _BOTH_FINAL):
            weights = _EdgeFit(fixed, moving, motion, scale).improved(weights, 4)
        registration = Registration.from_function(
            "deformable", grid, lambda points: motion.features(points) @ weights
        )
    return registration, EdgeMatch(own, better_mirrored=mirror)
