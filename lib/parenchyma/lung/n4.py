"""N4 bias-field estimation (Tustison et al. 2010), as ITK does it.

Every result needs the paper's N4, and ITK takes seconds over it because it fits its spline point by point. On
a regular grid that fit is three small matrix products. A test holds the result to SimpleITK's.
"""

from collections.abc import Sequence

import numpy as np
from numpy import fft

from parenchyma.image.filters import along_axes, one_thread

# ITK's defaults: the histogram and its padding, the Wiener filter's noise, and the change that ends a level.
_BINS, _PADDED_BINS, _WIENER_NOISE, _CONVERGED = 200, 512, 0.01, 0.001
_MARGIN = (_PADDED_BINS - _BINS) // 2
_PLACES = np.arange(_PADDED_BINS) - _MARGIN
_LAGS_SQUARED = fft.fftfreq(_PADDED_BINS, 1 / _PADDED_BINS) ** 2
# ITK shares each value between two bins. Here values are first counted in fine steps, which are then shared.
_STEPS = 32
_SHARES = np.linspace((1 - 0.5 / _STEPS, 0.5 / _STEPS), (0.5 / _STEPS, 1 - 0.5 / _STEPS), _STEPS)


def _splines(length: int, spans: int) -> np.ndarray:
    """(voxel, control point): uniform cubic B-splines across an axis."""
    distance = np.abs(np.linspace(0, spans, length)[:, None] - np.arange(-1, spans + 2))
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3).astype(np.float32) / 6


def _excess(values: np.ndarray, fwhm: float) -> np.ndarray:
    """Each value less its expectation, were the histogram not blurred by a field this wide (Sled 1998)."""
    low = values.min()
    width = max(float(values.max() - low), 1e-6) / (_BINS - 1)
    steps = ((values - low) * (_STEPS / width)).astype(np.intp)
    kept, passed_on = (np.bincount(steps, minlength=_BINS * _STEPS).reshape(_BINS, -1) @ _SHARES).T
    counts = np.zeros(_PADDED_BINS)
    counts[_MARGIN:-_MARGIN] = kept
    counts[_MARGIN + 1 : 1 - _MARGIN] += passed_on
    sd = fwhm / width / np.sqrt(8 * np.log(2))
    blur = fft.rfft(np.exp(_LAGS_SQUARED * (-0.5 / sd**2))).real / (sd * np.sqrt(2 * np.pi))
    sharp = np.maximum(fft.irfft(fft.rfft(counts) * blur / (blur**2 + _WIENER_NOISE)), 0)
    total, weight = fft.irfft(fft.rfft([sharp * _PLACES, sharp]) * blur)
    expected = np.divide(total, weight, out=np.zeros(_PADDED_BINS), where=weight != 0)
    excess = (width * (_PLACES - expected))[_MARGIN : 1 - _MARGIN]
    return (np.array([excess[:-1], excess[1:]]).T @ _SHARES.T).astype(np.float32).take(steps, mode="wrap")


def n4_log_field(
    samples: np.ndarray,
    positions: Sequence[np.ndarray],
    shape: Sequence[int],
    *,
    levels: int,
    iterations: int,
    fwhm: float,
) -> np.ndarray:
    """Estimate the smooth field whose removal most sharpens the histogram.

    Parameters
    ----------
    samples : ndarray
        The signal on a regular grid. Only values above 0 are used.
    positions : sequence of ndarray of int
        The voxel index of the samples along each axis.
    shape : sequence of int
        The shape of the image, which the splines span.
    levels : int
        The number of fitting levels. The first has one spline span, and each doubles it.
    iterations : int
        The most iterations at each level.
    fwhm : float
        The spread of the log field that each iteration assumes.

    Returns
    -------
    ndarray of float32
        The logarithm of the field, of that shape.
    """
    used = np.flatnonzero(samples > 0)
    values, lattices, bases = np.log(samples.ravel()[used], dtype=float), [], []
    values, residual = (values - values.mean()).astype(np.float32), np.zeros(samples.shape, np.float32)
    with one_thread():
        for level in range(levels):
            everywhere = [_splines(length, 2**level) for length in shape]
            splines = [spline[at] for spline, at in zip(everywhere, positions, strict=True)]
            # Lee, Wolberg and Shin 1997, equation 5: a control point is a weighted mean of what samples ask.
            asked = [(spline**3 / (spline**2).sum(axis=1, keepdims=True)).T for spline in splines]
            weight = along_axes(samples > 0, [(spline**2).T for spline in splines])
            lattice, weight = np.zeros_like(weight), np.where(weight > 0, weight, np.inf)
            for _ in range(iterations):
                residual.ravel()[used] = _excess(values, fwhm)
                update = along_axes(residual, asked) / weight
                change = along_axes(update, splines).take(used, mode="wrap")
                lattice += update
                values -= change
                # ITK tests the variation of exp(change), which for so small a change is its SD.
                if change @ change - change.sum() ** 2 / used.size <= _CONVERGED**2 * used.size:
                    break
            lattices.append(lattice)
            bases.append(everywhere)
        # All levels are spread over the image at once, as the blocks of one lattice.
        joint = np.zeros(np.sum([lattice.shape for lattice in lattices], axis=0), np.float32)
        start = 0
        for lattice in lattices:
            own = slice(start, start := start + len(lattice))
            joint[own, own, own] = lattice
        return along_axes(joint, [np.hstack(along) for along in zip(*bases, strict=True)])
