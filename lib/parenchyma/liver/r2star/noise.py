"""The noise in magnitude images, measured in the air around the patient."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from parenchyma.errors import check_type
from parenchyma.image.morphology import dilate_by_box
from parenchyma.image.volume import EchoSeries
from parenchyma.liver.pixels import evenly_sampled, quantile, values_in

_FEWEST_AIR_PIXELS = 100
# Air is everything within this factor of the darkest patches of the first echo.
_AIR_SPREAD = 1.6
# Air's mean over its SD is 1.9 for one coil and about 11 for 32. More than this is tissue.
_LARGEST_AIR_MEAN_OVER_SD = 14.0
# Ghosts make the first echo's air a little brighter than the last's. More than this is decaying tissue.
_LARGEST_AIR_DECAY = 1.3
# Air scatters as pure noise does. More than this multiple of that is the texture of dark tissue.
_LARGEST_AIR_SCATTER = 2.0
# Far enough apart for the noise of an interpolated image to be independent.
_LAG_PIXELS = 3
_SD_PER_MEDIAN_DEVIATION = 1.4826
# More rows, pixels of tissue or values of air than these would not make the estimate any better.
_ENOUGH_ROWS, _MOST_SAMPLES, _MOST_AIR_VALUES = 128, 20_000, 100_000
# The floor over sigma, with one coil and with fifty.
_FLOORS_PER_SIGMA = (2**0.5, 10.0)
# A dark patch that falls by less than this over the later half of the echoes has reached the floor.
_LARGEST_SETTLED_FALL = 1.15


@dataclass(frozen=True, eq=False)
class Noise:
    """A scan's noise, in the image's own units.

    Attributes
    ----------
    floor : float
        The root mean square of signal-free pixels, or 0 where the image has none.
    sigma : float
        The SD of one receiver channel, which is the noise SD in bright tissue.
    sd_by_echo : ndarray
        The SD of each echo's background, which is the denominator of the paper's RNR.
    background : ndarray of bool
        The air around the patient, on the scan's grid.
    floor_range : tuple of float
        The least and the most that the floor can be. They are equal where air, or gas or bone inside the
        body, shows it.
    """

    floor: float
    sigma: float
    sd_by_echo: np.ndarray
    background: np.ndarray
    floor_range: tuple[float, float]

    @property
    def coils(self) -> float | None:
        """The number of independent coils whose root sum of squares would give this floor."""
        return self.floor**2 / (2 * self.sigma**2) if self.floor else None


def _floor_variance(coils: float) -> float:
    """The variance of signal-free magnitudes over sigma squared: 0.43 for one coil, and 0.5 for many."""
    return 0.5 - 0.071 / max(coils, 1.0)


def expected_magnitude(signal: np.ndarray, floor: float, sigma: float) -> np.ndarray:
    """Approximate the mean magnitude of a signal in noise, the non-central chi mean, to within 0.5%.

    Whatever the number of coils, the mean square is signal^2 + floor^2. The mean's square is less by the
    magnitude's variance, which rises to sigma^2 in bright tissue.

    Parameters
    ----------
    signal : ndarray
        The true signal, in image units.
    floor : float
        The root mean square of pure noise.
    sigma : float
        One channel's noise SD. With 0, the root mean square magnitude is returned.

    Returns
    -------
    ndarray
        The mean magnitude.
    """
    power = signal * signal + floor * floor
    if not sigma:
        return np.sqrt(power)
    shortfall = (1 - _floor_variance(floor**2 / (2 * sigma**2))) * (sigma * floor) ** 2
    power += shortfall / power - sigma**2
    return np.sqrt(power)


def _acquired(images: np.ndarray, every: int) -> np.ndarray:
    """Pixels clear of zero padding and masking, whose edge is often a ramp."""
    filled = (images[0] != 0) | (images[1] != 0) | (images[-1] != 0)
    return ~dilate_by_box(~filled, np.array([0, -(-4 // every), 4]))


def _find_air(first_echo: np.ndarray, acquired: np.ndarray) -> np.ndarray:
    smooth = ndimage.uniform_filter(np.abs(first_echo, dtype=np.float32), size=(1, 5, 5))
    bright = smooth > _AIR_SPREAD * quantile(smooth[acquired], 0.02)
    # Lung, or an overloaded liver, can be the darkest thing in an image whose background is masked.
    # The wall around it may be dim in places, so tissue on three sides is enough to be inside.
    sides = np.zeros(bright.shape, np.uint8)
    for axis in (1, 2):
        sides += np.logical_or.accumulate(bright, axis)
        sides += np.flip(np.logical_or.accumulate(np.flip(bright, axis), axis), axis)
    return acquired & (sides < 3)


def _central_half(air: np.ndarray, every: int) -> np.ndarray:
    """Gradient unwarping scales the noise towards the corners, so the air nearest the patient is used."""
    rows, columns = ((2 * np.arange(length, dtype=np.int32) + 1 - length) ** 2 for length in air.shape[1:])
    distance = every**2 * rows[:, None] + columns
    return air & (distance <= quantile(np.broadcast_to(distance, air.shape)[air]))


def _from_air(images: np.ndarray, air: np.ndarray, every: int) -> Noise | None:
    if np.count_nonzero(air) < _FEWEST_AIR_PIXELS:
        return None
    sample = evenly_sampled(_central_half(air, every), _MOST_AIR_VALUES // len(images))
    values = images.reshape(len(images), -1).take(sample, axis=1).astype(np.float32)
    means = values.mean(axis=1)
    values -= means[:, None]
    sds = np.sqrt(np.vecdot(values, values) / values.shape[1], dtype=float)
    # The air was picked on the first echo, so only the other echoes' noise is a fair sample.
    floor, sd = quantile(np.array([np.hypot(means, sds), sds])[:, 1:]).tolist()
    if not 0 < floor <= _LARGEST_AIR_MEAN_OVER_SD * sd or means[0] > _LARGEST_AIR_DECAY * means[-1]:
        return None
    sigma = sd / _floor_variance((floor / sd) ** 2 / 4) ** 0.5
    return Noise(floor, min(sigma, floor / 2**0.5), sds, air, (floor, floor))


def _tissue_sigma(images: np.ndarray, acquired: np.ndarray) -> float:
    """From differences between pixels, in the combination of late echoes that best cancels the anatomy."""
    level = ndimage.uniform_filter(images[-2:].sum(axis=0, dtype=np.float32), size=(1, 5, 5))
    # The scatter of a magnitude is below sigma near the floor, so the brighter half is used.
    bright = evenly_sampled(acquired & (level >= quantile(level[acquired])), _MOST_SAMPLES)
    late = images[-6:].reshape(-1, level.size)
    differences = late.take(bright, 1).astype(float) - late.take(bright - _LAG_PIXELS, 1, mode="wrap")
    # Each half is measured in the other's quietest combination, since its own would flatter it.
    halves = np.array_split(differences, 2, axis=1)
    quietest = [np.linalg.eigh(half @ half.T)[1][:, 0] for half in halves]
    scatter = np.r_[quietest[1] @ halves[0], quietest[0] @ halves[1]]
    measured = _SD_PER_MEDIAN_DEVIATION * float(quantile(np.abs(scatter))) / 2**0.5
    return max(measured, 1e-6 * float(np.abs(images[0]).max()))


def _floor_range(images: np.ndarray, acquired: np.ndarray, sigma: float) -> tuple[float, float]:
    """With no air, the floor is no higher than the body's darkest patches, which may have sunk to it."""
    # They are picked on one echo and read on others, where their noise is a fair sample.
    level = ndimage.uniform_filter(np.abs(images[-2], dtype=np.float32), size=(1, 3, 3))
    darkest = acquired & (level <= quantile(level[acquired], 0.01))
    read = values_in(images[[len(images) // 2 - 1, -1]], darkest)
    earlier, last = np.sqrt(np.square(read, dtype=float).mean(axis=1))
    least, most = (sigma * ratio for ratio in _FLOORS_PER_SIGMA)
    if sigma < last < most and earlier < _LARGEST_SETTLED_FALL * last:
        return float(last), float(last)
    ceiling = float(np.clip(last, sigma / 2, most))
    return min(least, ceiling), ceiling


def estimate_noise(echoes: EchoSeries) -> Noise:
    """Measure the noise in the air around the patient or, where there is none, in the tissue.

    Parameters
    ----------
    echoes : EchoSeries
        Two or more echoes, from any number of coils. Zeros and NaN are not counted as noise.

    Returns
    -------
    Noise
        The floor and SD, and the air that they were measured in.
    """
    check_type("echoes", echoes, EchoSeries)
    rows = echoes.grid.shape[1]
    every = max(rows // _ENOUGH_ROWS, 1)
    images = np.ascontiguousarray(echoes.array[:, :, ::every])
    images = images if (finite := np.isfinite(images)).all() else np.where(finite, images, 0)
    acquired = _acquired(images, every)
    from_air = _from_air(images, _find_air(images[0], acquired), every) if acquired.any() else None
    acquired = acquired if acquired.any() else ~acquired
    sigma = _tissue_sigma(images, acquired)
    if from_air and from_air.sigma <= _LARGEST_AIR_SCATTER * sigma:
        return replace(from_air, background=from_air.background.repeat(every, axis=1)[:, :rows])
    no_air = np.zeros(echoes.grid.shape, bool)
    return Noise(0.0, sigma, np.full(len(images), sigma), no_air, _floor_range(images, acquired, sigma))
