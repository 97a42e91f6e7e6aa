"""A bias field that a coil can make: smooth across the chest, with no step at a fissure or between the lungs.

This method is the project's own. The logarithm of the field is a polynomial with the prior of a Gaussian
process. Its linear terms are free, so that a ramp across the image changes nothing else.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from parenchyma.image.filters import along_axes, one_thread
from parenchyma.image.morphology import bounding_box, uncropped
from parenchyma.image.resampling import block_factors, block_mean
from parenchyma.image.volume import Volume
from parenchyma.lung.levels import ventilated_level
from parenchyma.lung.size import span_mm

_DEGREE = 4
_POWERS = np.array([one for one in product(range(_DEGREE + 1), repeat=3) if sum(one) <= _DEGREE]).T
_PAIRS_OF_POWERS = (_DEGREE + 1) * _POWERS[:, :, None] + _POWERS[:, None]
_CURVED = _POWERS.sum(axis=0) > 1
# The lungs are sampled in blocks, this many across their span, which must lie almost wholly inside them.
_BLOCKS_ACROSS, _LEAST_LUNG = 30, 0.9
# A field with dozens of free values would follow the noise of fewer samples.
FEWEST_SAMPLES = 50
# The penalty on curvature beside the mean squared misfit: of the log signal, and of its rise over one block.
_STIFFNESS, _SLOPE_STIFFNESS, _ROUNDS = 1e-3, 3e-5, 4
# Over the ventilated level: a sample counts in full between the middle two. Beyond are defects and bronchi.
_VENTILATED = (0.55, 0.8, 1.5, 2.2)
# Over that level, the signal below which there is only noise, and above which it shows the coil.
_ALIVE = (0.15, 0.3)
# How much a sample counts when its neighbour is a defect. It is above 0 for lungs that have no others.
_BESIDE_DEFECT = 0.02
# One lung's signal over the other's. Healthy scans reach 1.5. Disease takes over from shading between the
# first two, and either reading is possible between the second two.
_DISEASE_RATIOS, _UNCERTAIN_RATIOS = np.log([1.9, 2.1]), np.log([1.7, 2.5])
# The mean weight of the samples in a lung with few defects.
_USUAL_WEIGHT = 0.6
# A field that varies more than this over the middle 90% of the lung could as well be a smooth loss of gas.
_MOST_SHADING = np.log(4.0)
# How far the log field may pass its measured range, since a polynomial runs away where it has no data.
_MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class CoilField:
    """What `fit_coil_field` found. Each array has the image's shape.

    Attributes
    ----------
    field : ndarray
        The multiplicative field, about 1 in the lungs.
    fitted : ndarray of bool
        The voxels that it was learnt from.
    alternative : ndarray or None
        The field under the other reading, where the image cannot tell shading from disease.
    """

    field: np.ndarray
    fitted: np.ndarray
    alternative: np.ndarray | None = None


def _monomials(position: np.ndarray) -> np.ndarray:
    """(position, power), scaled so that equal priors on the coefficients give a Gaussian covariance."""
    powers = np.arange(_DEGREE + 1)
    return position[:, None] ** powers / np.sqrt(np.maximum(powers, 1).cumprod())


def _polynomial(fit: np.ndarray, monomials: list[np.ndarray]) -> np.ndarray:
    lattice = np.zeros((_DEGREE + 1,) * 3, monomials[0].dtype)
    lattice[*_POWERS] = fit
    return along_axes(lattice, monomials)


def _ridge(gram: np.ndarray, sums: np.ndarray, weights: np.ndarray, stiffness: float) -> np.ndarray:
    """Solve normal equations with a penalty on the curved terms. Any after the polynomial's are free."""
    penalty = np.full(len(gram), 1e-8)
    penalty[: _CURVED.size] += stiffness * _CURVED
    return np.linalg.solve(gram + np.diag(penalty * max(weights.sum(), 1e-9)), sums)


def _over_level(log_signal: np.ndarray) -> np.ndarray:
    signal = np.exp(log_signal)
    return signal / ventilated_level(np.sort(signal)) if signal.size else signal


class _Samples:
    """Blocks of lung: their log signal, their side and their neighbours.

    They lie on a grid, so every sum over the polynomial's terms is taken one axis at a time.
    """

    def __init__(
        self, signal: np.ndarray, left: np.ndarray, monomials: list[np.ndarray], used: np.ndarray
    ) -> None:
        self.signal, self.left, self.side, self.monomials, self.used = (
            signal,
            left,
            left - 0.5,
            monomials,
            used,
        )
        own, index = np.arange(signal.size), np.full(np.add(used.shape, 2), -1)
        index[1:-1, 1:-1, 1:-1][used] = own
        strides = np.array(index.strides) // index.itemsize
        beside = index.take(np.flatnonzero(index >= 0) + np.r_[strides, -strides][:, None])
        # (direction, sample): ahead along each axis, then behind. With none in its lung, a block is its own.
        self.beside = np.where((beside >= 0) & (left[beside] == left), beside, own)

    def fitted(self, fit: np.ndarray) -> np.ndarray:
        """The polynomial at each sample."""
        return _polynomial(fit, self.monomials)[self.used]

    def _sums(
        self, values: np.ndarray, monomials: list[np.ndarray], powers: np.ndarray = _POWERS
    ) -> np.ndarray:
        spread = np.zeros(self.used.shape)
        spread[self.used] = values
        return along_axes(spread, [along.T for along in monomials])[*powers]

    def _gram(self, weights: np.ndarray, monomials: list[np.ndarray]) -> np.ndarray:
        products = [(along[:, :, None] * along[:, None]).reshape(len(along), -1) for along in monomials]
        return self._sums(weights, products, _PAIRS_OF_POWERS)

    def from_slopes(self) -> np.ndarray:
        """A first fit, to the rise between neighbours. A defect of any size is then only a few outliers."""
        ahead, fit = self.beside[:3], np.zeros(_CURVED.size)
        paired, rises = ahead != np.arange(self.signal.size), self.signal[ahead] - self.signal
        slopes = [self.monomials.copy() for _ in range(3)]
        for axis, along in enumerate(self.monomials):
            slopes[axis][axis] = np.diff(along, axis=0, append=0)
        for _ in range(_ROUNDS):
            corrected = self.signal - self.fitted(fit)
            alive = np.interp(_over_level(corrected), _ALIVE, (0, 1))
            weights, misfit = alive[ahead] * alive * paired, np.abs(corrected[ahead] - corrected)
            if weights.any():
                weights /= 1 + (misfit / (np.median(misfit[weights > 0]) + 1e-3)) ** 2
                gram, sums = map(self._gram, weights, slopes), map(self._sums, weights * rises, slopes)
                fit = _ridge(reduce(np.add, gram), reduce(np.add, sums), weights, _SLOPE_STIFFNESS)
        return fit

    def _weights(self, fit: np.ndarray, step: float | None) -> np.ndarray:
        """How surely each block is ventilated, beside its own lung's level if the step is not yet known."""
        corrected = self.signal - self.fitted(fit)
        overall = _over_level(corrected)
        relative = _over_level(corrected - step * self.side) if step else overall.copy()
        if step is None:
            for lung in (self.left, ~self.left):
                relative[lung] = _over_level(corrected[lung])
        own = np.interp(relative, _VENTILATED, (0, 1, 1, 0)) * np.interp(overall, _ALIVE, (0, 1))
        return np.minimum(own, own[self.beside].min(axis=0)) + _BESIDE_DEFECT * own

    def with_free_step(self, fit: np.ndarray) -> tuple[float, float, np.ndarray]:
        """The left lung's log signal over the right's, as a step in a smooth field and as it stands."""
        for _ in range(_ROUNDS):
            weights = self._weights(fit, None)
            with_side, sums = (
                np.append(self._sums(part, self.monomials), part @ self.side)
                for part in (weights * self.side, weights * self.signal)
            )
            gram = np.vstack([np.c_[self._gram(weights, self.monomials), with_side[:-1]], with_side])
            fit, (step,) = np.split(_ridge(gram, sums, weights, _STIFFNESS), [-1])
        if not (weights[self.left].any() and weights[~self.left].any()):
            return 0.0, 0.0, weights
        left, right = (
            np.average(self.signal[lung], weights=weights[lung]) for lung in (self.left, ~self.left)
        )
        return step, left - right, weights

    def with_step(self, step: float, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The polynomial that explains all but this step between the lungs, and the samples' weights."""
        for _ in range(_ROUNDS + 1):
            sums = self._sums(weights * (self.signal - step * self.side), self.monomials)
            fit = _ridge(self._gram(weights, self.monomials), sums, weights, _STIFFNESS)
            weights = self._weights(fit, step)
        return fit, weights


def _fields(
    samples: _Samples, at_voxels: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """The field, any other reading of it, and how much each sample counted."""

    def as_field(fit: np.ndarray, weights: np.ndarray) -> np.ndarray:
        measured = samples.fitted(fit)[weights >= weights.max() / 100]
        low, high = (measured.min() - _MARGIN, measured.max() + _MARGIN) - measured.mean()
        field = _polynomial(np.r_[fit[0] - measured.mean(), fit[1:]], at_voxels)
        return np.exp(field.clip(float(low), float(high), out=field), out=field)

    # Disease in one lung shows both as a step and as a difference of levels. Shading shows only as the
    # second, and uneven filling can pass for the first.
    step, difference, weights = samples.with_free_step(samples.from_slopes())
    # A step is read across the gap between the lungs, so it is less sure when defects leave few samples.
    trust = 0.5 * min(weights.mean() / _USUAL_WEIGHT, 1) ** 2
    evidence, disease = abs(trust * step + (1 - trust) * difference), max(step, difference, key=abs)
    belief = float(np.interp(evidence, _DISEASE_RATIOS, (0, 1)))
    fit, final = samples.with_step(belief * disease, weights)
    field, alternative = as_field(fit, final), None
    if _UNCERTAIN_RATIOS[0] < evidence < _UNCERTAIN_RATIOS[1]:
        alternative = as_field(*samples.with_step(disease * (belief < 0.5), weights))
    elif np.ptp(np.percentile(samples.fitted(fit)[final >= final.max() / 100], [5, 95])) > _MOST_SHADING:
        alternative = np.ones_like(field)
    return field, alternative, final


def fit_coil_field(gas: Volume, lungs: Volume, smoothness: float) -> CoilField | None:
    """Fit a smooth field to the ventilated lung, and leave a lung dim if no coil could have made it so.

    Parameters
    ----------
    gas : Volume
        The gas image.
    lungs : Volume
        1 for the right lung and 2 for the left, on the grid of `gas`.
    smoothness : float
        The distance over which the field may bend, as a fraction of the lungs' span.

    Returns
    -------
    CoilField or None
        None when the lungs are too small to sample.
    """
    span, box, shape = span_mm(lungs), bounding_box(lungs.array > 0), gas.grid.shape
    block, image, sides = block_factors(span / _BLOCKS_ACROSS, gas.grid), gas.array[box], lungs.array[box]
    inside = (sides > 0) & (image > 0)
    if not inside.any():
        return None
    # A hot voxel would lift its whole block.
    values = image[inside]
    image = np.minimum(image, 2 * np.partition(values, rank := int(0.95 * values.size))[rank])
    image *= inside
    fraction, left, total = (block_mean(part, block) for part in (inside, inside & (sides == 2), image))
    used = (fraction > _LEAST_LUNG) & ((left == 0) | (left == fraction))
    if np.count_nonzero(used) < FEWEST_SAMPLES:
        return None
    at_voxels, at_blocks = [], []
    for axis, side in enumerate(box):
        unit, middle = gas.spacing_mm[axis] / (smoothness * span), (side.start + side.stop - 1) / 2
        centres = side.start + (np.arange(used.shape[axis]) + 0.5) * block[axis] - 0.5
        at_voxels.append(_monomials((np.arange(shape[axis]) - middle) * unit).astype(np.float32))
        at_blocks.append(_monomials((centres - middle) * unit))
    samples = _Samples(np.log(total[used] / fraction[used], dtype=float), left[used] > 0, at_blocks, used)
    with one_thread():
        field, alternative, weights = _fields(samples, at_voxels)
    used[used] = weights > 0.5
    for axis in (2, 1, 0):
        used = used.take(np.arange(inside.shape[axis]) // block[axis], axis)
    return CoilField(field, uncropped(used & inside, box, shape), alternative)
