"""R2* in every pixel of the ROI, under each signal model."""

from dataclasses import dataclass, replace
from typing import Self, get_args

import numpy as np

from parenchyma.errors import InputError, check_type, unknown_name
from parenchyma.image.grid import Grid
from parenchyma.image.volume import EchoSeries, Volume, on_grid
from parenchyma.liver.calibration import Model
from parenchyma.liver.pixels import quantile
from parenchyma.liver.r2star.bound import Range, find_range, surrounding_signal
from parenchyma.liver.r2star.confounders import Confounders, estimate_confounders
from parenchyma.liver.r2star.decay import Decay, fit_exponential, fit_offset
from parenchyma.liver.r2star.noise import expected_magnitude
from parenchyma.liver.r2star.tiles import tile_numbers, tile_power
from parenchyma.liver.roi.selection import (
    FEWEST_ECHOES,
    RoiSignal,
    choose_region,
    prepare_scan,
    signal_in_roi,
)
from parenchyma.liver.vessels.fcm import roi_map
from parenchyma.reuse import stage

_MODELS: tuple[Model, ...] = get_args(Model)
# One more than each model's parameters, so that a fit can be seen to be wrong.
_FEWEST_ECHOES = {"corrected": FEWEST_ECHOES, "offset": 4, "truncated": FEWEST_ECHOES}
# The truncated model keeps the echoes that are above this multiple of the noise floor.
TRUNCATION_LEVEL = 2.0
_TILE_PIXELS = 4
# A slice with fewer blood-free pixels than this follows the whole ROI.
_FEWEST_SLICE_PIXELS = 32


@dataclass(frozen=True, eq=False)
class R2StarFit:
    """One model's fit of an ROI.

    Attributes
    ----------
    model : str
        The signal model.
    decay : Decay
        Each ROI pixel's parameters.
    echo_times_ms : ndarray
        The echo times that were fitted.
    upright : Volume
        R2* in 1/s on the upright scan. It is NaN outside the ROI and in failed pixels.
    input_grid : Grid
        The grid of the echoes as they were given.
    confounders : Confounders or None
        What the corrected model held fixed. The other models have none.
    """

    model: Model
    decay: Decay
    echo_times_ms: np.ndarray
    upright: Volume
    input_grid: Grid
    confounders: Confounders | None = None

    @property
    def r2star_per_s(self) -> Volume:
        """The map of R2* in 1/s, on the input's own grid."""
        return on_grid(self.upright, self.input_grid, "R2* map")

    @property
    def failed_pixels(self) -> int:
        """The number of pixels whose signal does not decay."""
        return int(np.isnan(self.decay.r2star_per_s).sum())

    @property
    def offset_is_held(self) -> bool:
        """Whether this is an offset fit whose constant the echoes do not determine, so that it is 0."""
        return self.model == "offset" and not np.nan_to_num(self.decay.baseline).any()

    def curves(self, times_ms: np.ndarray, pixels: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Evaluate the fitted curves.

        Parameters
        ----------
        times_ms : ndarray
            Any echo times, in ms.
        pixels : ndarray or slice, optional
            An index into the ROI's pixels. By default, all of them.

        Returns
        -------
        ndarray
            The signal in image units, with axes (pixel, time).
        """
        decay = self.decay
        shapes = np.exp(np.outer(decay.r2star_per_s[pixels], self.echo_times_ms[0] - times_ms) / 1000)
        if (shared := self.confounders) is None:
            return decay.amplitude[pixels][:, None] * shapes + decay.baseline[pixels][:, None]
        modulation, residue = shared.factors(times_ms)
        clean = decay.amplitude[pixels][:, None] * (modulation * shapes + residue)
        return expected_magnitude(clean, shared.floor, shared.sigma)

    def of_other_tissue(self, signal: np.ndarray) -> Self:
        """Fit this model to pixels that are not parenchyma, and so lack its fat and slow component.

        Parameters
        ----------
        signal : ndarray
            Magnitudes with axes (pixel, echo).

        Returns
        -------
        R2StarFit
            Its `decay` and `curves` are those of the new pixels. Its map stays the ROI's.
        """
        if self.confounders:
            plain = replace(self.confounders, fat_fraction=0.0, slow_fraction=0.0)
            return replace(self, decay=plain.fit(signal), confounders=plain)
        fit = fit_offset if self.model == "offset" else fit_exponential
        return replace(self, decay=fit(signal[:, : len(self.echo_times_ms)], self.echo_times_ms))


@dataclass(frozen=True, eq=False)
class Relaxometry:
    """Every model's fit of an ROI. Index it by a model's name for that fit.

    Attributes
    ----------
    fits : dict of R2StarFit
        The fit of each model that the scan has enough echoes for.
    confounders : Confounders
        The noise floor, fat and slow component of the whole ROI.
    range : Range
        How the whole ROI lies in the range that its echoes can measure.
    slice_bounds_per_s : dict
        By the upright index of each slice that the ROI reaches, the lower bound on R2* in 1/s, or None.
    pixel_bounds_per_s : ndarray
        For each pixel of the ROI, its slice's bound, or NaN. A fit that has a bound is noise.
    """

    fits: dict[Model, R2StarFit]
    confounders: Confounders
    range: Range
    slice_bounds_per_s: dict[int, float | None]
    pixel_bounds_per_s: np.ndarray

    @property
    def lower_bound_per_s(self) -> float | None:
        """What the whole ROI's R2* is at least, in 1/s, when it is too fast to measure."""
        return self.range.lower_bound_per_s

    @property
    def highest_r2star_per_s(self) -> float:
        """The highest R2* that these echoes could measure at this signal and noise, in 1/s."""
        return self.range.highest_per_s

    @property
    def models(self) -> tuple[Model, ...]:
        """The models that were fitted."""
        return tuple(self.fits)

    @property
    def fat_percent(self) -> float | None:
        """The signal fat fraction, where the echoes determine it."""
        return self.confounders.fat_percent if self.lower_bound_per_s is None else None

    @property
    def fat_range_percent(self) -> tuple[float, float] | None:
        """The 95% range of the signal fat fraction, wherever fat was fitted and R2* measured."""
        ends = self.confounders.fat_range
        return (100 * ends[0], 100 * ends[1]) if ends and self.lower_bound_per_s is None else None

    def pixel_r2star_per_s(self, model: Model) -> np.ndarray:
        """List what is known of each pixel's R2*.

        Parameters
        ----------
        model : str
            The signal model.

        Returns
        -------
        ndarray
            For each pixel of the ROI, its fit in 1/s or, in a slice beyond the range, that slice's bound.
        """
        bounds = self.pixel_bounds_per_s
        return np.where(np.isnan(bounds), self[model].decay.r2star_per_s, bounds)

    def __getitem__(self, model: Model) -> R2StarFit:
        _check_model(model, len(self.confounders.echo_times_ms))
        return self.fits[model]


def _check_model(model: Model, echoes: int) -> None:
    if model not in _MODELS:
        raise unknown_name("model", str(model), _MODELS)
    if echoes < _FEWEST_ECHOES[model]:
        raise InputError(
            f"Too few echoes: the scan has {echoes}, and the {model} model needs at least "
            f"{_FEWEST_ECHOES[model]}. Use more echoes, or the model 'corrected'."
        )


def _clean_pixels(region: RoiSignal) -> np.ndarray:
    """The indices of the pixels that hold neither blood nor the zeros of a masked image."""
    filled = region.signal.any(axis=1)
    if filled.mean() < 0.5:
        raise InputError(
            f"The scan is zero in {1 - filled.mean():.0%} of the ROI, which must lie inside the liver. "
            "Check that it was drawn on this scan."
        )
    clean = filled & ~region.contrast.traces
    return np.flatnonzero(clean if clean.any() else filled)


def _tiles(region: RoiSignal, numbers: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return tile_power(region.signal.T.take(pixels, axis=1).T, numbers[pixels] - numbers[pixels].min())


def _pooled(region: RoiSignal, fat_suppressed: bool) -> tuple[np.ndarray, np.ndarray, Confounders]:
    """The power and pixel counts of the ROI's blood-free tiles, and the confounders that they show."""
    power, counts = _tiles(region, tile_numbers(region.mask.array, _TILE_PIXELS), _clean_pixels(region))
    return power, counts, estimate_confounders(power, counts, region.echoes, region.noise, fat_suppressed)


def _slice_bounds(
    region: RoiSignal, sizes: np.ndarray, shared: Confounders, around: float, whole: Range
) -> dict[int, float | None]:
    bounds: dict[int, float | None] = dict.fromkeys(np.flatnonzero(sizes).tolist(), whole.lower_bound_per_s)
    if len(bounds) > 1:
        numbers, clean = tile_numbers(region.mask.array, _TILE_PIXELS), _clean_pixels(region)
        for index, pixels in enumerate(np.split(clean, clean.searchsorted(sizes.cumsum()))):
            if len(pixels) >= _FEWEST_SLICE_PIXELS:
                bounds[index] = find_range(*_tiles(region, numbers, pixels), shared, around).lower_bound_per_s
    return bounds


def _fit(model: Model, region: RoiSignal, power: np.ndarray, shared: Confounders) -> R2StarFit:
    signal, times_ms = region.signal, region.echoes.echo_times_ms
    if model == "corrected":
        decay = shared.fit(signal)
    elif model == "offset":
        decay = fit_offset(signal, times_ms)
    else:
        clear = quantile(power.T) > (TRUNCATION_LEVEL * shared.floor) ** 2
        times_ms = times_ms[: np.flatnonzero(clear).max(initial=1) + 1]
        decay = fit_exponential(signal[:, : len(times_ms)], times_ms)
    rates, held_fixed = roi_map(region.mask, decay.r2star_per_s), shared if model == "corrected" else None
    return R2StarFit(model, decay, times_ms, rates, region.input_grid, held_fixed)


@stage
def fit_models(region: RoiSignal, *, fat_suppressed: bool = False) -> Relaxometry:
    """Fit every pixel of the ROI under each model that the scan has enough echoes for.

    The paper's pixel-wise C-EXP fit (section "MRI and interpretation") is the model "offset". The other two
    models and the lower bound are not in the paper.

    Parameters
    ----------
    region : RoiSignal
        What `choose_region` returned.
    fat_suppressed : bool, optional
        Fit no fat. None is fitted either if the header says so, or if the field strength is unknown.

    Returns
    -------
    Relaxometry
        The fits, the ROI's fat and noise floor, and any lower bound on R2*.
    """
    check_type("region", region, RoiSignal)
    power, counts, shared = _pooled(region, fat_suppressed)
    models = [model for model in _MODELS if power.shape[1] >= _FEWEST_ECHOES[model]]
    fits = {model: _fit(model, region, power, shared) for model in models}
    # Nothing is known of how bright a vial, or another organ, should be.
    around = 0.0 if region.not_liver else surrounding_signal(region.echoes, region.mask.array, shared.floor)
    whole = find_range(power, counts, shared, around)
    sizes = np.array([np.count_nonzero(plane) for plane in region.mask.array])
    bounds = _slice_bounds(region, sizes, shared, around, whole)
    by_pixel = np.array(list(bounds.values()), float).repeat(sizes[sizes > 0])
    return Relaxometry(fits, shared, whole, bounds, by_pixel)


def fit_r2star(echoes: EchoSeries, roi: Volume, model: Model, *, fat_suppressed: bool = False) -> R2StarFit:
    """Fit one model to every pixel of an ROI by least squares.

    This is the raw fit: `analyze` also checks that R2* is within the range that the echoes can measure.

    Parameters
    ----------
    echoes : EchoSeries
        The multi-echo scan.
    roi : Volume
        A mask drawn on that scan.
    model : {"corrected", "offset", "truncated"}
        "offset" is the paper's S0 exp(-R2* TE) + C. "truncated" is S0 exp(-R2* TE) on the echoes that are
        clear of the noise. "corrected" allows for the noise floor and for fat.
    fat_suppressed : bool, optional
        Fit no fat.

    Returns
    -------
    R2StarFit
        Its `r2star_per_s` is the map of R2* in 1/s, on the grid of `echoes`.
    """
    check_type("echoes", echoes, EchoSeries)
    _check_model(model, len(echoes.echo_times_ms))
    if model == "offset" and roi is not None:
        # This model needs no estimate of noise, blood or fat, which would take longer than the fit.
        mask, signal = signal_in_roi(echoes.upright("axial"), roi)
        decay = fit_offset(signal, echoes.echo_times_ms)
        return R2StarFit(model, decay, echoes.echo_times_ms, roi_map(mask, decay.r2star_per_s), echoes.grid)
    region = choose_region(prepare_scan(echoes), roi)
    power, _, shared = _pooled(region, fat_suppressed)
    return _fit(model, region, power, shared)
