"""How large a lung is beside an adult's, so that sizes in mm can follow it."""

from dataclasses import dataclass

from parenchyma.image.morphology import bounding_box
from parenchyma.image.volume import Volume
from parenchyma.settings import CheckedValues, setting

# A small adult's lungs are about this wide, so that no adult's sizes change from one breath to the next.
_ADULT_MM = 240.0


@dataclass(frozen=True, kw_only=True)
class SizeSettings(CheckedValues):
    """Whether lengths in mm are an adult's, to be scaled down for a child."""

    sizes_follow_lung: bool = setting(
        True,
        "In lungs under 240 mm across, shrink the erosion, the smoothing and the vesselness filter in "
        "proportion. The paper has one size for all.",
    )

    def scale(self, lungs: Volume) -> float:
        """Give the factor by which lengths in mm are multiplied in these lungs.

        Parameters
        ----------
        lungs : Volume
            The lung mask. Every value above 0 is lung.

        Returns
        -------
        float
            1 for an adult, and less for a child.
        """
        return min(span_mm(lungs) / _ADULT_MM, 1.0) if self.sizes_follow_lung else 1.0


def span_mm(lungs: Volume) -> float:
    """Measure the lungs' greatest extent along an axis, which a single slice shows as well as a volume does.

    Parameters
    ----------
    lungs : Volume
        The lung mask. Every value above 0 is lung.

    Returns
    -------
    float
        The extent, in mm.
    """
    box = bounding_box(lungs.array > 0)
    return float(max((side.stop - side.start) * mm for side, mm in zip(box, lungs.spacing_mm, strict=True)))
