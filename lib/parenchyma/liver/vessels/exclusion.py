"""The stage that separates vessels from parenchyma inside a liver ROI."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from parenchyma.errors import check_type
from parenchyma.flags import Flag, flag
from parenchyma.image.volume import Volume
from parenchyma.liver.vessels.automatic import automatic_membership
from parenchyma.liver.vessels.fcm import FcmType, RoiClusters, roi_map
from parenchyma.reuse import stage
from parenchyma.settings import CheckedValues, Fraction, Index, setting

Scheme = Literal["automatic", "semi_automatic", "fixed", "none"]
_FIXED_THRESHOLD = 0.5
_MOST_VESSEL_PERCENT = 35


@dataclass(frozen=True, kw_only=True)
class VesselSettings(CheckedValues):
    """The settings that `exclude_vessels` reads."""

    vessel_scheme: Scheme = setting(
        "automatic",
        'How the vessels are found. "automatic" needs no choice. "semi_automatic" is the paper\'s SA scheme, '
        'with fcm_type, membership_threshold and vessel_echo. "fixed" is the paper\'s baseline: fcm_type '
        'at the last echo and a threshold of 0.5. "none" keeps every pixel.',
    )
    fcm_type: FcmType = setting(
        "2d",
        'What the semi-automatic and fixed schemes cluster. "1d" is one echo\'s intensity, and "2d" is that '
        "and the pixel's iron.",
    )
    membership_threshold: Fraction = setting(
        0.5,
        "A pixel is a vessel when its vessel membership, from 0 to 1, is above this, in the automatic and "
        "semi-automatic schemes. In the automatic scheme, 0.5 is half blood.",
    )
    vessel_echo: Index | None = setting(
        None,
        "The echo that the semi-automatic scheme clusters, counted from 0. Without one, it takes the echo "
        "with the largest range-to-noise ratio.",
    )


@dataclass(frozen=True, eq=False, repr=False)
class VesselExclusion:
    """The vessels that one scheme found.

    Attributes
    ----------
    clusters : RoiClusters
        The pixels and clusterings that it chose from.
    scheme : str
        The scheme's name.
    pixel_membership : ndarray
        Each ROI pixel's vessel membership, from 0 to 1.
    threshold : float
        The membership above which a pixel is a vessel.
    fcm_type, echo_index : str and int, or None
        The clustering that was used, in the schemes that choose one.
    is_vessel : ndarray of bool
        One value for each pixel of the ROI.
    vessels : Volume
        The same, as a mask.
    flags : tuple of Flag
        A doubt, if more was excluded than a liver holds.
    """

    clusters: RoiClusters
    scheme: Scheme
    pixel_membership: np.ndarray
    threshold: float
    fcm_type: FcmType | None
    echo_index: int | None
    is_vessel: np.ndarray
    vessels: Volume
    flags: tuple[Flag, ...]

    @property
    def parenchyma(self) -> Volume:
        """The rest of the ROI, as a mask."""
        return roi_map(self.clusters.roi, ~self.is_vessel)

    @property
    def vessel_percent(self) -> float:
        """The percentage of the ROI that was excluded."""
        return 100 * float(self.is_vessel.mean())

    @property
    def echo_time_ms(self) -> float | None:
        """The time of the echo that was clustered, in ms."""
        times = self.clusters.echoes.echo_times_ms
        return None if self.echo_index is None else float(times[self.echo_index])

    def summary(self) -> dict[str, Any]:
        """Return the "vessels" entry of result.json."""
        return {
            "scheme": self.scheme,
            "fcm_type": self.fcm_type,
            "echo_time_ms": self.echo_time_ms,
            "membership_threshold": None if self.scheme == "none" else self.threshold,
            "excluded_percent": self.vessel_percent,
        }

    def methods_text(self) -> str:
        """Return the sentences on vessels for a methods paragraph."""
        if self.scheme == "none":
            return "Vessels were not excluded."
        if self.scheme == "automatic":
            features = (
                "late-echo brightness relative to the surrounding parenchyma, with the centres then moved to "
                "pure liver and pure blood by unmixing each pixel's decay"
            )
        else:
            features = f"the intensity at TE {self.echo_time_ms:.3g} ms"
            features += " and the LIC" if self.fcm_type == "2d" else ""
        return (
            f"Vessels were found by two-cluster fuzzy c-means (m = 2; after Saiviroonporn et al., BMC "
            f"Medical Imaging 2015, 15:52) on {features}. Pixels with a vessel membership above "
            f"{self.threshold:.2f} were excluded ({self.vessel_percent:.1f}% of the ROI)."
        )


@stage
def exclude_vessels(clusters: RoiClusters, settings: VesselSettings | None = None) -> VesselExclusion:
    """Split an ROI into vessels and parenchyma, by thresholding the vessel membership.

    The semi-automatic scheme is the paper's figure 1b. The default, automatic scheme is not in the paper.

    Parameters
    ----------
    clusters : RoiClusters
        What `cluster_roi` returned.
    settings : Settings or VesselSettings, optional
        The scheme, FCM type, echo and threshold.

    Returns
    -------
    VesselExclusion
        The two masks, and the choices that gave them.
    """
    check_type("clusters", clusters, RoiClusters)
    check_type("settings", settings, VesselSettings | None)
    settings = settings or VesselSettings()
    scheme, threshold, fcm_type, echo = settings.vessel_scheme, settings.membership_threshold, None, None
    if scheme == "none":
        membership, threshold = np.zeros(clusters.r2star_per_s.shape), 1.0
    elif scheme == "automatic":
        membership = automatic_membership(clusters)
    else:
        fcm_type, echo = settings.fcm_type, settings.vessel_echo
        if scheme == "fixed":
            echo, threshold = len(clusters.signals) - 1, _FIXED_THRESHOLD
        elif echo is None:
            echo = clusters.rnr_echo
        membership = clusters.membership(fcm_type, echo)
    is_vessel = membership > threshold
    vessels, percent = roi_map(clusters.roi, is_vessel), 100 * is_vessel.mean()
    flags = (flag("vessels_excessive", vessel_percent=percent),) if percent > _MOST_VESSEL_PERCENT else ()
    return VesselExclusion(clusters, scheme, membership, threshold, fcm_type, echo, is_vessel, vessels, flags)
