"""Square tiles of an ROI, whose mean decays are nearly free of noise."""

import numpy as np


def tile_numbers(mask: np.ndarray, side_pixels: int) -> np.ndarray:
    """Divide each slice into square tiles, to average away noise or to count independent samples.

    Parameters
    ----------
    mask : ndarray of bool
        The ROI, with axes (slice, row, column).
    side_pixels : int
        A tile's side, in pixels.

    Returns
    -------
    ndarray of int
        For each pixel of the mask, in order, the number of its tile. Some numbers go unused.
    """
    slices, rows, columns = np.unravel_index(np.flatnonzero(mask), mask.shape)
    down, across = (length // side_pixels + 1 for length in mask.shape[1:])
    return (slices * down + rows // side_pixels) * across + columns // side_pixels


def tile_power(signal: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average the squared signal in each tile, leaving out small tiles at the ROI's edge.

    Power is averaged, and not magnitude, because noise adds the same floor^2 to every pixel's mean square.

    Parameters
    ----------
    signal : ndarray
        Magnitudes with axes (pixel, echo).
    numbers : ndarray of int
        Each pixel's tile, from `tile_numbers`.

    Returns
    -------
    power : ndarray
        The mean squares, with axes (tile, echo).
    counts : ndarray
        The number of pixels in each tile.
    """
    counts = np.bincount(numbers)
    kept = np.flatnonzero(counts >= counts.max(initial=1) / 2)
    sums = [np.bincount(numbers, np.square(echo, dtype=float))[kept] for echo in signal.T]
    return (np.array(sums) / counts[kept]).T, counts[kept]
