"""The paper's 1D and 2D fuzzy clusterings of a liver ROI (Saiviroonporn et al. 2015)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from parenchyma.clustering.fcm import FuzzyPartition, fuzzy_c_means
from parenchyma.errors import InputError, check_type, unknown_name
from parenchyma.image.volume import EchoSeries, Volume, handed_over, on_grid
from parenchyma.liver.pixels import quantile, values_in
from parenchyma.liver.vessels.blood import LateContrast, late_contrast
from parenchyma.masks import place_mask
from parenchyma.reuse import stage

FcmType = Literal["1d", "2d"]
FCM_TYPES: tuple[FcmType, ...] = get_args(FcmType)


def _normalised(values: np.ndarray) -> np.ndarray:
    """Each row scaled to run from 0 to 1; a constant row becomes 0."""
    span = np.ptp(values, axis=-1, keepdims=True)
    return (values - values.min(axis=-1, keepdims=True)) / np.where(span > 0, span, 1)


def _without_gaps(rows: np.ndarray) -> np.ndarray:
    """Replace what is missing by its row's median, since one NaN would spoil every centre."""
    rows = rows.astype(np.float32, copy=False)
    known = np.isfinite(rows)
    for index in np.flatnonzero(~known.all(axis=1)):
        rows[index, ~known[index]] = quantile(rows[index, known[index]]) if known[index].any() else 0
    return rows


def _partition(features: np.ndarray) -> FuzzyPartition:
    """Two clusters at every echo, of which cluster 1 is the brighter, lower-iron one."""
    found = fuzzy_c_means(features)
    brightness = found.centres[..., 0] - found.centres[..., 1:].sum(axis=-1)
    swapped = brightness[:, 0] > brightness[:, 1]
    for array in (found.centres, found.memberships):
        array[swapped] = array[swapped, ::-1]
        array.flags.writeable = False
    return found


def _checked(fcm_type: FcmType) -> FcmType:
    if fcm_type not in FCM_TYPES:
        raise unknown_name("FCM type", str(fcm_type), FCM_TYPES)
    return fcm_type


def roi_map(roi: Volume, values: np.ndarray) -> Volume:
    """Put one value for each pixel of an ROI back in its place.

    Parameters
    ----------
    roi : Volume
        A boolean mask.
    values : ndarray
        In the order of `array[roi.array]`.

    Returns
    -------
    Volume
        A mask that is False outside the ROI if `values` is boolean, and otherwise a map that is NaN there.
    """
    array = np.zeros(roi.grid.shape, bool) if values.dtype == bool else np.full(roi.grid.shape, np.nan, "f4")
    array[roi.array] = values
    return roi.with_array(handed_over(array))


@dataclass(frozen=True, eq=False, repr=False)
class RoiClusters:
    """An ROI's pixels, in the order of `array[roi.array]`, and their clusterings at every echo.

    Attributes
    ----------
    echoes : EchoSeries
        The scan.
    roi : Volume
        The ROI, on its grid.
    signals : ndarray
        Magnitudes with axes (echo, pixel).
    r2star_per_s : ndarray
        Each pixel's R2* in 1/s. A failed pixel holds the median.
    rnr : ndarray
        Each echo's range-to-noise ratio: (largest - smallest signal in the ROI) / noise SD.
    contrast : LateContrast
        The late-echo contrast, which the automatic scheme clusters.
    """

    echoes: EchoSeries
    roi: Volume
    signals: np.ndarray
    r2star_per_s: np.ndarray
    rnr: np.ndarray
    contrast: LateContrast

    # The automatic vessel step does not read these, so only the paper's methods and figures wait for them.
    @cached_property
    def partitions(self) -> dict[FcmType, FuzzyPartition]:
        """The clusterings of each type, with a leading axis for the echo. Cluster 1 is the vessels."""
        return {kind: _partition(self.features(kind)) for kind in FCM_TYPES}

    @property
    def rnr_echo(self) -> int:
        """The echo with the largest RNR, or with the largest range when the noise is unknown."""
        return int((self.rnr if np.isfinite(self.rnr).all() else np.ptp(self.signals, axis=1)).argmax())

    def features(self, fcm_type: FcmType, echo: int | slice = slice(None)) -> np.ndarray:
        """Give the features that are clustered, each scaled to run from 0 to 1 within the ROI.

        Parameters
        ----------
        fcm_type : {"1d", "2d"}
            Whether the intensity is clustered alone, or with the iron.
        echo : int or slice, optional
            The echo, counted from 0. By default, all of them.

        Returns
        -------
        ndarray
            Axes (..., feature, pixel): the intensity and, for "2d", the iron.
        """
        iron = [_normalised(self.r2star_per_s)] if _checked(fcm_type) == "2d" else []
        return np.stack(np.broadcast_arrays(_normalised(self.signals[echo]), *iron), axis=-2)

    def partition(self, fcm_type: FcmType) -> FuzzyPartition:
        """Give one type's two clusters at every echo.

        Parameters
        ----------
        fcm_type : {"1d", "2d"}
            Whether the intensity is clustered alone, or with the iron.

        Returns
        -------
        FuzzyPartition
            The echo is its first axis. Cluster 1 is the vessels: the brighter, lower-iron one.
        """
        return self.partitions[_checked(fcm_type)]

    def check_echo(self, echo: int) -> None:
        """Refuse an echo that the scan does not have.

        Parameters
        ----------
        echo : int
            The echo, counted from 0.
        """
        if not 0 <= echo < len(self.signals):
            raise InputError(
                f"There is no echo {echo} to find vessels on: this scan's echoes are numbered 0 to "
                f"{len(self.signals) - 1}. Choose one of those."
            )

    def membership(self, fcm_type: FcmType, echo: int) -> np.ndarray:
        """Give each pixel's membership of the vessel cluster.

        Parameters
        ----------
        fcm_type : {"1d", "2d"}
            Whether the intensity is clustered alone, or with the iron.
        echo : int
            The echo, counted from 0.

        Returns
        -------
        ndarray
            One value from 0 to 1 for each pixel.
        """
        self.check_echo(echo)
        return self.partition(fcm_type).memberships[echo, 1]


@stage
def cluster_roi(
    echoes: EchoSeries,
    roi: Volume,
    r2star: Volume,
    noise_sd: ArrayLike,
    *,
    contrast: LateContrast | None = None,
) -> RoiClusters:
    """Cluster an ROI into parenchyma and vessels at every echo, by 1D and 2D fuzzy c-means.

    This minimises the paper's objective J_m with two clusters and m = 2. The paper's second feature is LIC.
    R2* stands in for it here: a linear calibration gives the same feature once it is scaled from 0 to 1. All
    slices are clustered together.

    Parameters
    ----------
    echoes : EchoSeries
        The multi-echo scan.
    roi : Volume
        A mask drawn on that scan.
    r2star : Volume
        R2* in 1/s on the same voxels, and NaN where the fit failed.
    noise_sd : float or array_like
        The background's SD in image units: one number, or one for each echo.
    contrast : LateContrast, optional
        The same pixels' late-echo contrast, if `choose_region` has measured it already.

    Returns
    -------
    RoiClusters
        The clusterings, for `exclude_vessels` and `sweep`.
    """
    check_type("echoes", echoes, EchoSeries)
    check_type("roi", roi, Volume)
    check_type("r2star", r2star, Volume)
    if np.shape(noise_sd) not in ((), (1,), echoes.echo_times_ms.shape):
        raise InputError(f"noise_sd must be one number, or one for each of the {len(echoes.array)} echoes.")
    roi = place_mask(roi, echoes.grid, name="ROI")
    signals = _without_gaps(values_in(echoes.array, roi.array))
    (rates,) = _without_gaps(values_in(on_grid(r2star, echoes.grid, "R2* map").array[None], roi.array))
    with np.errstate(divide="ignore", invalid="ignore"):
        rnr = np.ptp(signals, axis=1) / np.asarray(noise_sd, float)
    return RoiClusters(echoes, roi, signals, rates, rnr, contrast or late_contrast(signals, roi))
