"""Reading an ROI's pixels, sampling them and taking their quantiles."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def values_in(images: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Read `images[:, mask]`, with each image's values side by side in memory, where sums are quickest.

    Parameters
    ----------
    images : ndarray
        A stack of images, such as echoes.
    mask : ndarray of bool
        In the shape of one image.

    Returns
    -------
    ndarray
        The values, with axes (image, pixel).
    """
    return images.reshape(len(images), -1).take(np.flatnonzero(mask), axis=1)


def evenly_sampled(mask: np.ndarray, most: int) -> np.ndarray:
    """Pick evenly spaced pixels of a mask, for a figure that more of them would hardly change.

    Parameters
    ----------
    mask : ndarray of bool
        The pixels to pick from.
    most : int
        The largest number to pick.

    Returns
    -------
    ndarray of int
        Their indices in the flattened mask.
    """
    pixels = np.flatnonzero(mask)
    return pixels[:: 1 + len(pixels) // most]


def quantile(values: np.ndarray, fractions: ArrayLike = 0.5) -> Any:
    """Apply `np.quantile` along the last axis by sorting, which is quicker (benchmarks/kernels.py).

    Parameters
    ----------
    values : ndarray
        They hold no NaN.
    fractions : array_like, optional
        From 0 to 1. By default, the median.

    Returns
    -------
    float or ndarray
        The quantiles, in double precision. Any axis of `fractions` comes last.
    """
    ordered, place = np.sort(values), np.multiply(fractions, values.shape[-1] - 1)
    index = place.astype(int)
    below, above = ordered.take(index, -1), ordered.take(index + 1, -1, mode="clip")
    return below + (place - index) * (above - below)
