"""Blood in a liver's pixels, which shows as brightness at late echoes."""

from dataclasses import dataclass

import numpy as np

from parenchyma.image.filters import normalised_convolution
from parenchyma.image.morphology import bounding_box, dilate_by_box
from parenchyma.image.volume import Volume
from parenchyma.liver.pixels import quantile

LEAST_SIGNAL = 1e-3
_WINDOW_SD_MM = 8.5
_PARENCHYMA_CONTRAST = 2.5
_LEAST_SD = 0.01  # Of the first echo, so that a nearly noiseless scan's ripples are not vessels.
_TRACE_CONTRAST = 3.5
_LEAST_CLEAN_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class LateContrast:
    """Late-echo brightness, with one value for each pixel of an ROI.

    Attributes
    ----------
    sds : ndarray
        How much brighter the pixel is than the parenchyma around it, in SDs of the parenchyma.
    parenchyma : ndarray of bool
        Whether it is dark enough to be typical parenchyma.
    gain : ndarray
        The first echo of the parenchyma around it, relative to the ROI's mean.
    traces : ndarray of bool
        Whether it holds some blood, or touches a pixel that does. A tenth of blood can halve a pixel's R2* in
        an overloaded liver, and such pixels outnumber the vessels proper.
    """

    sds: np.ndarray
    parenchyma: np.ndarray
    gain: np.ndarray
    traces: np.ndarray


class NearbyMean:
    """Weighted means over the ROI's pixels within about 20 mm, in each slice.

    The window is a Gaussian. It is applied as a projection on narrower Gaussians and back, which is quick
    because they lie several pixels apart.

    Parameters
    ----------
    roi : Volume
        The boolean mask.
    """

    def __init__(self, roi: Volume) -> None:
        inside = roi.array[bounding_box(roi.array)]
        self._shape, self._pixels = inside.shape, np.flatnonzero(inside)
        self._down, self._across = map(_gaussians, inside.shape[1:], roi.spacing_mm[1:])

    def _blurred(self, values: np.ndarray) -> np.ndarray:
        rows, image = [], np.zeros(self._shape, np.float32)
        for row in np.atleast_2d(values):
            image.ravel()[self._pixels] = row
            rows.append(
                (self._down @ (self._down.T @ image @ self._across) @ self._across.T).take(self._pixels)
            )
        return np.reshape(rows, values.shape)

    def __call__(self, values: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """Average `values`, whose last axis is the pixel, over the `counted` pixels nearby, or else all."""
        weights = counted.astype(np.float32)
        whole = (values @ weights / weights.sum())[..., None]
        return normalised_convolution(values, weights, self._blurred, fallback=whole)


def _gaussians(pixels: int, pixel_mm: float) -> np.ndarray:
    """A (pixel, centre) matrix. Times its own transpose, it is a normalised Gaussian filter."""
    sd = _WINDOW_SD_MM / pixel_mm / 2**0.5
    offsets = np.arange(pixels)[:, None] / sd - np.arange(-2, pixels / sd + 3, 1.2)
    weights = np.exp(-(offsets**2) / 2) * (np.abs(offsets) < 5)
    return (weights * (1.2 / (2 * np.pi * sd)) ** 0.5).astype(np.float32)


def late_contrast(signals: np.ndarray, roi: Volume) -> LateContrast:
    """Compare each pixel's late echoes with the parenchyma around it, which removes coil shading.

    Parameters
    ----------
    signals : ndarray
        Magnitudes with axes (echo, pixel).
    roi : Volume
        The boolean mask that the pixels came from.

    Returns
    -------
    LateContrast
        The contrast, what it is relative to, and the traces of blood that it shows.
    """
    rows = np.array([signals[0], signals[len(signals) // 4 :].mean(axis=0)], np.float32)
    rows /= np.abs(rows[0]).mean() or 1
    nearby_mean, remaining = NearbyMean(roi), rows[1] / rows[0].clip(LEAST_SIGNAL)
    parenchyma = remaining <= quantile(remaining, 0.9)
    for _ in range(3):
        gain, late = nearby_mean(rows, parenchyma)
        gain = gain.clip(LEAST_SIGNAL)
        excess = (rows[1] - late) / gain
        # A mean lags behind steep shading at the ROI's edge, and a second pass takes up the lag.
        excess -= nearby_mean(excess, parenchyma)
        # The SD is that of the dark half, which vessels do not reach.
        low, median = quantile(excess, [0.1587, 0.5]).tolist()
        contrast = (excess - median) / max(median - low, _LEAST_SD)
        parenchyma = contrast < _PARENCHYMA_CONTRAST
    return LateContrast(contrast, parenchyma, gain, _with_neighbours(contrast > _TRACE_CONTRAST, roi.array))


def _with_neighbours(bright: np.ndarray, roi: np.ndarray) -> np.ndarray:
    """Neighbours are taken by position and not by signal, so that leaving them out adds no bias."""
    image = np.zeros(roi.shape, bool)
    image[roi] = bright
    touching = dilate_by_box(image, np.array([0, 1, 1]))[roi]
    return touching if touching.mean() < 1 - _LEAST_CLEAN_FRACTION else bright
