"""Square tiles of an ROI, and the one nearly noise-free decay that its typical tiles give together."""

import numpy as np

from parenchyma.liver.r2star.decay import fit_corrected

_MOST_TILES = 1500
_POOLED_FRACTION, _FEWEST_POOLED = 0.5, 12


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


def typical_decay(
    power: np.ndarray, counts: np.ndarray, echo_times_ms: np.ndarray, floor: float
) -> tuple[np.ndarray, int]:
    """Pool the half of the tiles whose R2* is nearest the median tile's.

    A mean over all of them would mix different rates, which looks like a slow component.

    Parameters
    ----------
    power, counts : ndarray
        What `tile_power` returned.
    echo_times_ms : ndarray
        The echo times, in ms.
    floor : float
        A rough noise floor, in image units.

    Returns
    -------
    curve : ndarray
        The root mean square signal at each echo.
    pixels : int
        The number of pixels behind it.
    """
    every = slice(None, None, -(-len(power) // _MOST_TILES))
    power, counts = power[every], counts[every]
    plain = fit_corrected(np.sqrt(power), echo_times_ms, np.ones(len(echo_times_ms)), floor=floor, sigma=0)
    rates = np.nan_to_num(plain.r2star_per_s)
    nearest = np.argsort(np.abs(rates - np.sort(rates)[(len(rates) - 1) // 2]))
    pooled = nearest[: max(round(_POOLED_FRACTION * len(rates)), _FEWEST_POOLED)]
    return np.sqrt(np.average(power[pooled], axis=0, weights=counts[pooled])), int(counts[pooled].sum())
