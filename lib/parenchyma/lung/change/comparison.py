"""The comparison of two visits, from two results to its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from parenchyma.image.volume import Volume
from parenchyma.lung.change.alignment import Alignment, align, alignment_flags
from parenchyma.lung.change.classes import CLASSES, NEW, PERSISTENT, RESOLVED, classify_change, response_map
from parenchyma.lung.change.settings import ChangeSettings
from parenchyma.lung.change.visit import Visit, check_alike
from parenchyma.lung.methods import TITLES
from parenchyma.lung.regions import regional_vdp
from parenchyma.lung.result import LungPreview
from parenchyma.result import Result

_FIGURES = {"resolved_percent": RESOLVED, "new_percent": NEW, "persistent_percent": PERSISTENT}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Result):
    """Where one subject's ventilation changed. Its maps are on the earlier visit's upright grid.

    It also has the attributes of `Result`, such as `flags` and `needs_review`.

    Attributes
    ----------
    resolved_percent, new_percent, persistent_percent : float
        Defect at the earlier visit only, at the later only, and at both, as a percentage of the lung.
    change : Volume
        1 for ventilated at both visits, 2 for resolved, 3 for new and 4 for persistent defect.
    response : Volume
        The treatment-response map: the change in ventilation, where 1 is that of ventilated lung.
    regions : dict of dict
        The three percentages and `lung_volume_ml`, by side, third and lobe.
    before, after : Visit
        The two visits, each on its own grid.
    alignment : Alignment
        The later visit laid over the earlier, and the quality of that fit.
    """

    organ: ClassVar[str] = "lung"
    compares_visits: ClassVar[bool] = True
    settings: ChangeSettings
    resolved_percent: float
    new_percent: float
    persistent_percent: float
    change: Volume
    response: Volume
    regions: Mapping[str, Mapping[str, float | None]]
    before: Visit
    after: Visit
    alignment: Alignment

    @property
    def digests(self) -> dict[str, str]:
        """The SHA-256 of the later gas image, the earlier one, and each visit's maps."""
        return {"gas": self.after.gas_sha256, "before_gas": self.before.gas_sha256} | super().digests

    def summary(self) -> dict[str, Any]:
        """Return the comparison's own keys of result.json."""
        visits = {"before": self.before, "after": self.after}
        return {
            **{name: getattr(self, name) for name in _FIGURES},
            "vdp_change_points": self.after.vdp_percent - self.before.vdp_percent,
            "method": self.before.settings["method"],
            **{
                name: {"vdp_percent": visit.vdp_percent, "lung_volume_ml": visit.lung_volume_ml}
                for name, visit in visits.items()
            },
            "registration": {
                "dice": self.alignment.dice,
                "on_wall_percent": self.alignment.match.on_wall_percent,
                "compared_percent": self.alignment.compared_percent,
            },
            "change_classes": [{"label": label, "name": name} for label, name in enumerate(CLASSES, start=1)],
            "regions": {name: dict(region) for name, region in self.regions.items()},
        }

    def maps(self) -> dict[str, Volume]:
        """Return the maps by output name, on the earlier gas image's own grid."""
        maps = {
            "change": self.change,
            "response": self.response,
            "after_registered": self.alignment.ventilation,
        }
        return {name: volume.on(self.before.stored_grid) for name, volume in maps.items()}

    def headline(self) -> str:
        """Return the result in a few words, such as "Resolved 4.1%, new 0.6%, persistent 7.2%"."""
        return (
            f"Resolved {self.resolved_percent:.1f}%, new {self.new_percent:.1f}%, "
            f"persistent {self.persistent_percent:.1f}%"
        )

    def methods_text(self) -> str:
        """Return a methods paragraph, written from the settings really used."""
        rule = (
            "A connected patch of difference between the defect maps counted as change where the smoothed "
            f"change in ventilation reached {self.settings.least_change:g}; of the remaining differences, "
            "only the excess of one direction over the other counted."
            if self.settings.least_change
            else "Every difference between the defect maps counted as change."
        )
        return (
            f"Defects were found at each visit by {TITLES[self.before.settings['method']]}. The later visit "
            "was registered to the earlier by an affine and then a deformable fit of the lung cavities "
            f"(Dice {self.alignment.dice:.2f}), without the gas signal. Each bias-corrected image was "
            f"divided by its median in ventilated lung. {rule} Resolved, new and persistent defect are "
            "percentages of the earlier visit's lung that both scans show."
        )

    def __repr__(self) -> str:
        return f"Comparison({self.headline()})"


def _percents(change: Volume) -> dict[str, float]:
    counts = np.bincount(change.array[change.array > 0], minlength=len(CLASSES) + 1)
    return {name: float(100 * counts[label] / counts.sum()) for name, label in _FIGURES.items()}


def _by_region(change: Volume, lungs: Volume, lobes: Volume | None) -> dict[str, dict[str, float | None]]:
    regions: dict[str, dict[str, float | None]] = {}
    for figure, label in _FIGURES.items():
        changed = change.with_array(change.array == label)
        for name, region in regional_vdp(changed, lungs, lobes=lobes).items():
            regions.setdefault(name, {"lung_volume_ml": region.lung_volume_ml})[figure] = region.vdp_percent
    return regions


def compare(
    before: LungPreview | Visit, after: LungPreview | Visit, *, least_change: float | None = None
) -> Comparison:
    """Map which of one subject's defects resolved, which are new, and which persist.

    The visits are registered by their lung cavities, never by their defects. Results of different methods,
    of a gas image alone, or of lungs that do not register are refused. A doubt on either visit carries over.

    Parameters
    ----------
    before, after : LungResult or Visit
        What `analyze` returned for each scan, or what `io.read_visit` read from its folder. The scans may
        differ in grid, orientation, position and depth of breath.
    least_change : float, optional
        The least change that counts, as a fraction of the signal of ventilated lung (see `classify_change`).
        By default, the setting of that name in `before`.

    Returns
    -------
    Comparison
        The three percentages, the maps, the totals by region and the flags. `write_result` saves it.
    """
    first, second = Visit.of(before, "before"), Visit.of(after, "after")
    if least_change is None:
        least_change = first.settings.get("least_change", ChangeSettings.least_change)
    settings = ChangeSettings(least_change=least_change)
    flags = check_alike(first, second)
    alignment = align(first.lungs, second)
    response = response_map(first, alignment)
    change = classify_change(first, alignment, response, settings.least_change)
    totals: dict[str, Any] = _percents(change)
    return Comparison(
        inputs={
            f"{when}_{name}": getattr(visit, name)
            for when, visit in (("before", first), ("after", second))
            for name in ("lungs", "defects")
        },
        study_settings=settings,
        settings=settings,
        decisions=None,
        flags=(*alignment_flags(alignment, first, second), *flags),
        **totals,
        change=change,
        response=response,
        regions=_by_region(change, alignment.compared, first.lobes),
        before=first,
        after=second,
        alignment=alignment,
    )
