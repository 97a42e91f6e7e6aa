"""Every setting of the lung analysis, gathered from the stages that read them."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

from parenchyma.lung.airways import AirwaySettings
from parenchyma.lung.anatomy import PAPER, AnatomySettings
from parenchyma.lung.bias import BiasSettings
from parenchyma.lung.binning import BinningSettings
from parenchyma.lung.change.settings import ChangeSettings
from parenchyma.lung.kmeans import ClusterSettings
from parenchyma.lung.morphometry import MorphometrySettings
from parenchyma.lung.normal import NormalSettings
from parenchyma.lung.vessels import VesselSettings
from parenchyma.settings import CheckedValues, Fraction, NonNegative, setting

Method = Literal[
    "adaptive_kmeans", "hierarchical_kmeans", "linear_binning", "mean_threshold", "partial_volume"
]


@dataclass(frozen=True, kw_only=True)
class Settings(
    ChangeSettings,
    NormalSettings,
    BinningSettings,
    MorphometrySettings,
    ClusterSettings,
    BiasSettings,
    VesselSettings,
    AirwaySettings,
    AnatomySettings,
):
    """Every setting of the lung analysis. All are keywords, and `replace` gives a changed copy."""

    method: Method = setting(
        "adaptive_kmeans",
        "The method behind the headline VDP, the maps and the regions: `adaptive_kmeans`, "
        "`hierarchical_kmeans`, `linear_binning`, `mean_threshold` or `partial_volume`. All five are "
        "always reported.",
    )
    hierarchical_subclusters: Annotated[int, msgspec.Meta(ge=1, le=4)] = setting(
        2, "How many of the lowest cluster's four subclusters hierarchical K-means calls defect."
    )
    mean_threshold_fraction: Fraction = setting(
        0.6, "The mean-threshold method calls defect what is below this fraction of the lung's mean signal."
    )
    least_snr: NonNegative = setting(7.0, "A scan whose ventilated lung has a lower SNR is flagged.")
    possible_volume_l: tuple[NonNegative, NonNegative] = setting(
        (0.04, 12.0),
        "The least and the largest lung volume, in litres, that is not refused. Widen it for animals or test "
        "objects, or in one scan's decisions to have that scan measured.",
    )

    @property
    def defect_basis(self) -> str:
        """How defects are found within the lungs: the method, and the settings that were changed."""
        groups: list[type[CheckedValues]] = [NormalSettings, ChangeSettings, AnatomySettings, AirwaySettings]
        groups += [BinningSettings] * (self.method != "linear_binning")
        ignored = {"method", "least_snr", "possible_volume_l"}.union(*(group.names() for group in groups))
        changes = self.changes_from(type(self)())
        return "; ".join(
            [self.method, *(f"{name}={changes[name]}" for name in sorted(changes.keys() - ignored))]
        )

    @classmethod
    def paper(cls) -> "Settings":
        """The recipe of Zha et al. 2016 to the letter, with ITK's defaults for N4 on samples 3.5 mm apart."""
        return cls(
            **PAPER,
            bias_correction="whole_lung",
            n4_levels=4,
            n4_iterations=50,
            n4_voxel_mm=3.5,
            n4_fwhm=0.15,
            robust_maximum=False,
            vessel_noise_sds=0,
            blend_options=False,
            half_height_borders=False,
            sizes_follow_lung=False,
            hierarchical_subclusters=3,
        )
