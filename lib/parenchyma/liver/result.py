"""What a liver analysis found."""

from dataclasses import dataclass
from typing import Any, ClassVar, cast

from parenchyma.flags import Flag, needs_review
from parenchyma.image.volume import EchoSeries, Volume, on_grid
from parenchyma.liver import text
from parenchyma.liver.calibration import Model
from parenchyma.liver.measurement import Measurement
from parenchyma.liver.r2star.relaxometry import R2StarFit, Relaxometry
from parenchyma.liver.regions import Region
from parenchyma.liver.roi.selection import RoiSignal
from parenchyma.liver.settings import Decisions, Settings
from parenchyma.liver.vessels.exclusion import VesselExclusion
from parenchyma.result import Result


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LiverPreview:
    """A liver analysis as far as its headline figure. Its volumes are on the upright scan.

    Attributes
    ----------
    inputs, study_settings, settings, decisions, flags
        As in every `Result`.
    region : RoiSignal
        The ROI and its pixels' signal.
    relaxometry : Relaxometry
        Each model's fit.
    exclusion : VesselExclusion
        The vessels as the scheme found them, and the clusterings.
    vessels : Volume
        That mask with any painted edit.
    parenchyma : Volume
        The pixels that the headline figures come from.
    measurement : Measurement
        The headline figures.
    """

    organ: ClassVar[str] = "liver"
    inputs: dict[str, Volume | EchoSeries]
    study_settings: Settings
    settings: Settings
    decisions: Decisions | None
    flags: tuple[Flag, ...]
    region: RoiSignal
    relaxometry: Relaxometry
    exclusion: VesselExclusion
    vessels: Volume
    parenchyma: Volume
    measurement: Measurement

    @property
    def needs_review(self) -> bool:
        """Whether any flag is a doubt, so that a person should look before the number is used."""
        return needs_review(flag.name for flag in self.flags)

    @property
    def echoes(self) -> EchoSeries:
        """The upright scan."""
        return self.region.echoes

    @property
    def roi(self) -> Volume:
        """The mask of the ROI, with any painted edit."""
        return self.region.mask

    @property
    def model(self) -> Model:
        """The signal model behind the headline and the maps."""
        return self.settings.model

    @property
    def fit(self) -> R2StarFit:
        """That model's fit."""
        return self.relaxometry[self.model]

    @property
    def r2star_per_s(self) -> float:
        """The parenchyma's median R2* in 1/s, or a lower bound on it."""
        assert self.measurement.r2star_per_s is not None, "analyze refuses a region with nothing to measure"
        return self.measurement.r2star_per_s

    @property
    def lic_mg_per_g(self) -> float | None:
        """The liver iron concentration in mg/g dry weight, or None where no calibration applies."""
        return self.measurement.lic_mg_per_g

    @property
    def t2star_ms(self) -> float | None:
        """T2* in ms. Where R2* is a lower bound, this is an upper bound."""
        return self.measurement.t2star_ms

    @property
    def lic_umol_per_g(self) -> float | None:
        """The liver iron concentration in μmol/g dry weight."""
        return self.measurement.lic_umol_per_g

    @property
    def is_lower_bound(self) -> bool:
        """Whether the decay was too fast to measure, so that R2* and LIC are at least what is given."""
        return self.measurement.is_lower_bound

    @property
    def niqr_percent(self) -> float | None:
        """The interquartile range of the LIC, as a percentage of its median."""
        return self.measurement.niqr_percent

    @property
    def grade(self) -> str | None:
        """The grade of the overload, from "normal" to "severe"."""
        return self.measurement.grade

    @property
    def calibration(self) -> str | None:
        """The name of the calibration that gave the LIC."""
        return None if self.lic_mg_per_g is None else self.measurement.calibration

    @property
    def fat_percent(self) -> float | None:
        """The signal fat fraction, where the echoes determine it."""
        return self.relaxometry.fat_percent

    @property
    def fat_range_percent(self) -> tuple[float, float] | None:
        """The 95% range of the signal fat fraction, wherever fat was fitted and R2* measured."""
        return self.relaxometry.fat_range_percent

    @property
    def highest_r2star_per_s(self) -> float:
        """The highest R2* that this protocol could measure at this scan's signal and noise, in 1/s."""
        return self.relaxometry.highest_r2star_per_s

    @property
    def excluded_echo_times_ms(self) -> list[float]:
        """The times of the echoes that were left out, in ms."""
        given = cast(EchoSeries, self.inputs["echoes"]).echo_times_ms
        return sorted(set(given.tolist()) - set(self.echoes.echo_times_ms.tolist()))

    def headline(self) -> str:
        """Return the LIC, its grade and R2* in a few words."""
        return text.headline(self.measurement)

    def __repr__(self) -> str:
        names = ", ".join(flag.name for flag in self.flags) or "none"
        return f"{type(self).__name__}({self.headline()}; flags: {names})"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LiverResult(LiverPreview, Result):
    """A whole liver analysis: all of `LiverPreview`, and what a report sets beside the headline.

    Attributes
    ----------
    r2star_per_s, lic_mg_per_g, t2star_ms, lic_umol_per_g, grade, niqr_percent, is_lower_bound
        The headline figures, from `measurement`.
    models : dict of Measurement
        The figures under each model that the scan has enough echoes for, with that model's calibration.
    without_vessel_exclusion : Measurement
        The figures of the whole ROI.
    slices : dict of Measurement
        The figures of each slice that the ROI reaches, by upright index.
    regions : dict of Region
        The figures of each label of the regions image, or of an ROI that has several, as "label_N".
    r2star : Volume
        R2* in 1/s on the upright scan. It is NaN outside the ROI and in failed pixels.
    lic : Volume or None
        The same map in mg/g dry weight.
    fit_quality : dict
        How well the model fits, and where the noise floor came from.
    """

    models: dict[Model, Measurement]
    without_vessel_exclusion: Measurement
    slices: dict[int, Measurement]
    regions: dict[str, Region]
    r2star: Volume
    lic: Volume | None
    fit_quality: dict[str, Any]

    def summary(self) -> dict[str, Any]:
        """Return the liver's keys of result.json. What was not measured is None."""
        least_fat, most_fat = self.fat_range_percent or (None, None)
        return self.measurement.summary() | {
            "highest_r2star_per_s": self.highest_r2star_per_s,
            "model": self.model,
            "grade_limits_mg_per_g": list(self.settings.grade_limits_mg_per_g),
            "fat_percent": self.fat_percent,
            "fat_low_percent": least_fat,
            "fat_high_percent": most_fat,
            "field_strength_t": self.echoes.field_strength_t,
            "echo_times_ms": self.echoes.echo_times_ms.tolist(),
            "excluded_echo_times_ms": self.excluded_echo_times_ms,
            "roi_source": self.region.source,
            "roi_volume_ml": len(self.region.signal) * self.roi.grid.voxel_ml,
            "vessels": self.exclusion.summary()
            | {"excluded_percent": 100 * float(self.vessels.array[self.roi.array].mean())},
            "without_vessel_exclusion": self.without_vessel_exclusion.summary(),
            "models": {model: measured.summary() for model, measured in self.models.items()},
            "regions": {name: region.summary() for name, region in self.regions.items()},
            "fit": self.fit_quality,
            "slices": [{"slice": index + 1, **measured.summary()} for index, measured in self.slices.items()],
        }

    def maps(self) -> dict[str, Volume]:
        """Return the masks and the R2* and LIC maps by output name, on the input's own grid."""
        maps = {name: getattr(self, name) for name in ("roi", "vessels", "parenchyma", "r2star", "lic")}
        return {
            name: on_grid(volume, self.region.input_grid, name) for name, volume in maps.items() if volume
        }

    def methods_text(self) -> str:
        """Return a methods paragraph, written from the settings really used."""
        return text.methods_text(
            self.region,
            self.relaxometry,
            self.measurement,
            self.exclusion,
            excluded_ms=self.excluded_echo_times_ms,
            without_traces=bool((self.roi.array & ~self.vessels.array & ~self.parenchyma.array).any()),
            painted=bool(self.decisions and (self.decisions.roi_edit or self.decisions.vessel_edit)),
        )
