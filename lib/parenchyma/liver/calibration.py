"""From R2* to liver iron concentration (LIC, mg/g dry weight), and from that to a grade."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from parenchyma.errors import InputError, unknown_name
from parenchyma.grades import GRADE_EDGES_MG_PER_G, GRADES, grade_names, iron_grade
from parenchyma.settings import CheckedValues, Positive, setting

Model = Literal["corrected", "offset", "truncated"]
CalibrationName = Literal["hernando", "wood", "garbowski", "hankins"]

# A calibration has its fit's bias built in, so each is only right with the model it was made with.
PAIRED_CALIBRATION: dict[Model, CalibrationName] = {
    "corrected": "hernando",
    "offset": "wood",
    "truncated": "garbowski",
}
UMOL_PER_MG = 1000 / 55.845  # Iron's molar mass is 55.845 g/mol.
_SAME_FIELD = 0.05  # A scanner sold as 3 T may run at 2.89 T.
_FIELD_RANGES_T = {1.5: (1.44, 1.56), 2.89: (2.84, 2.94), 3.0: (2.94, 3.06)}


@dataclass(frozen=True)
class Calibration:
    """A published conversion from R2* to LIC.

    Attributes
    ----------
    citation : str
        Its first author and year.
    curves : dict of callable
        LIC in mg/g from R2* in 1/s, by the field strength in tesla that it was measured at.
    """

    citation: str
    curves: Mapping[float, Callable[[np.ndarray], np.ndarray]]


CALIBRATIONS: dict[str, Calibration] = {
    "hernando": Calibration(
        "Hernando 2023",
        {
            1.5: lambda r2star: -0.16 + 0.02603 * r2star,
            2.89: lambda r2star: -0.03 + 0.01400 * r2star,
            3.0: lambda r2star: -0.03 + 0.01349 * r2star,
        },
    ),
    "wood": Calibration("Wood 2005", {1.5: lambda r2star: 0.202 + 0.0254 * r2star}),
    "garbowski": Calibration("Garbowski 2014", {1.5: lambda r2star: 31.94 * (r2star / 1000) ** 1.014}),
    "hankins": Calibration("Hankins 2009", {1.5: lambda r2star: -0.45 + 0.028 * r2star}),
}


def calibrated_field_t(field_strength_t: float | None) -> float | None:
    """Find the nominal field strength that a scanner's calibration is listed under.

    Parameters
    ----------
    field_strength_t : float or None
        The header's field strength, in tesla.

    Returns
    -------
    float or None
        1.5, 2.89 or 3.0, and None for any other field or an unknown one.
    """
    tesla = field_strength_t or 0.0
    return next((field for field, (low, high) in _FIELD_RANGES_T.items() if low <= tesla < high), None)


def lic_mg_per_g(r2star_per_s: ArrayLike, *, calibration: str, field_strength_t: float | None) -> np.ndarray:
    """Convert R2* to liver iron concentration.

    The paper uses Wood's calibration at 1.5 T. At another field, a 1.5 T calibration is applied to R2*
    converted to 1.5 T.

    Parameters
    ----------
    r2star_per_s : array_like
        R2* in 1/s.
    calibration : {"hernando", "wood", "garbowski", "hankins"}
        The published calibration. Each is right only with the signal model that it was made with.
    field_strength_t : float
        The field strength in tesla: about 1.5, 2.89 or 3.

    Returns
    -------
    ndarray
        LIC in mg/g dry weight, never below zero.
    """
    if calibration not in CALIBRATIONS:
        raise unknown_name("calibration", calibration, CALIBRATIONS)
    field_t = calibrated_field_t(field_strength_t)
    if field_t is None:
        raise InputError(
            f"LIC needs a field strength of 1.5, 2.89 or 3 T, but it is {field_strength_t or 'unknown'}. "
            "Give field_strength_t if the scan was made at one of these; otherwise report R2* alone."
        )
    curves, r2star = CALIBRATIONS[calibration].curves, np.asarray(r2star_per_s, dtype=float)
    # Only the part of R2* above 11/s grows with the field.
    lic = curves[field_t](r2star) if field_t in curves else curves[1.5](11 + (r2star - 11) * 1.5 / field_t)
    return np.maximum(lic, 0)


@dataclass(frozen=True, kw_only=True)
class CalibrationSettings(CheckedValues):
    """How R2* becomes an LIC and a grade."""

    calibration: Literal["paired", "hankins", "none"] = setting(
        "paired",
        'The conversion from R2* to LIC. "paired" gives each model the calibration that was made with it, '
        'and "hankins" replaces the headline model\'s with that of Hankins 2009. "none" gives R2* alone, '
        "and does not ask whether the ROI is liver.",
    )
    site_calibration_name: str | None = setting(
        None,
        "The name of a site's own calibration, LIC = intercept + slope x R2*. It replaces the headline "
        "model's, so it must have been made with that model.",
    )
    site_slope_mg_s_per_g: Positive | None = setting(None, "Its slope, in mg/g dry weight for each 1/s.")
    site_intercept_mg_per_g: Annotated[float, msgspec.Meta(ge=-100, le=100)] = setting(
        0.0, "Its intercept, in mg/g dry weight."
    )
    site_field_strength_t: Positive | None = setting(
        None, "The field strength that it was made at, in tesla. A scan at another field gets no LIC from it."
    )
    grade_limits_mg_per_g: tuple[Positive, ...] = setting(
        GRADE_EDGES_MG_PER_G,
        "The LICs at which borderline, mild, moderate and severe begin. With three there is no borderline.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        grade_names(self.grade_limits_mg_per_g)
        needed = ("site_calibration_name", "site_slope_mg_s_per_g", "site_field_strength_t")
        missing = [name for name in needed if not getattr(self, name)]
        if missing and (len(missing) < len(needed) or self.site_intercept_mg_per_g):
            raise InputError(f"A site's calibration also needs {' and '.join(missing)}.")
        if not missing and self.calibration == "hankins":
            raise InputError('Both calibration="hankins" and a site\'s calibration are set. Choose one.')
        if str(self.site_calibration_name).lower() in CALIBRATIONS:
            raise InputError(f"{self.site_calibration_name} names a published calibration. Choose another.")


@dataclass(frozen=True, eq=False)
class IronScale:
    """The way from R2* to an LIC and a grade, for one model on one ROI.

    Attributes
    ----------
    name, citation : str
        The calibration, as result.json names it and as a reader would.
    limits_mg_per_g : tuple of float
        Where each grade after "normal" begins.
    curve : callable or None
        LIC in mg/g dry weight from R2* in 1/s. It is None where no LIC may be given.
    remark : str
        A sentence that says how R2* is converted, or why it is not.
    """

    name: str
    citation: str
    limits_mg_per_g: tuple[float, ...]
    curve: Callable[[np.ndarray], np.ndarray] | None
    remark: str

    def lic(self, r2star_per_s: ArrayLike | None) -> Any:
        """Convert R2* to LIC.

        Parameters
        ----------
        r2star_per_s : array_like or None
            R2* in 1/s.

        Returns
        -------
        float, list, ndarray or None
            LIC in mg/g dry weight: an array for an array, and otherwise plain numbers. None if no LIC may be
            given.
        """
        if self.curve is None or r2star_per_s is None:
            return None
        lic = np.maximum(self.curve(np.asarray(r2star_per_s, dtype=float)), 0)
        return lic if isinstance(r2star_per_s, np.ndarray) else lic.tolist()

    def grade(self, lic_mg_per_g: float | None, is_lower_bound: bool) -> str | None:
        """Grade an LIC, or a lower bound on one.

        Parameters
        ----------
        lic_mg_per_g : float or None
            LIC in mg/g dry weight.
        is_lower_bound : bool
            Whether the true LIC may be any higher.

        Returns
        -------
        str or None
            Such as "mild" or "at least mild". A bound within the normal range has no grade.
        """
        grade = None if lic_mg_per_g is None else iron_grade(lic_mg_per_g, self.limits_mg_per_g)
        if not is_lower_bound or grade in (None, GRADES[-1]):
            return grade
        return None if grade == GRADES[0] else f"at least {grade}"


def iron_scale(
    settings: CalibrationSettings,
    model: Model,
    field_strength_t: float | None,
    *,
    is_headline: bool = True,
    not_liver: str | None = None,
) -> IronScale:
    """Choose the calibration for one model's R2*.

    Parameters
    ----------
    settings : CalibrationSettings
        The user's choice.
    model : str
        The signal model.
    field_strength_t : float or None
        The scan's field strength, in tesla.
    is_headline : bool, optional
        Whether this is the model that the user's choice applies to. Any other has its paired calibration.
    not_liver : str, optional
        Why the ROI is not liver, if it is not.

    Returns
    -------
    IronScale
        The conversion and the grades.
    """
    tesla, curve = field_strength_t or 0.0, None
    if is_headline and (name := settings.site_calibration_name):
        slope, intercept = settings.site_slope_mg_s_per_g or 0.0, settings.site_intercept_mg_per_g
        made_at_t = settings.site_field_strength_t or 0.0
        citation, how = name, f"for {made_at_t:g} T (LIC = {intercept:g} + {slope:g} R2*)"
        lacking = f"the calibration of {name} is for {made_at_t:g} T and the scan is at {tesla:g} T"
        if abs(tesla - made_at_t) <= _SAME_FIELD * made_at_t:
            curve = partial(np.polyval, (slope, intercept))
    else:
        name = "hankins" if is_headline and settings.calibration == "hankins" else PAIRED_CALIBRATION[model]
        citation, lacking = CALIBRATIONS[name].citation, f"no calibration exists for {tesla:g} T"
        if field_t := calibrated_field_t(tesla):
            curve = partial(lic_mg_per_g, calibration=name, field_strength_t=field_t)
            converted = f"after R2* was converted from {field_t:g} T to 1.5 T"
            how = f"for {field_t:g} T" if field_t in CALIBRATIONS[name].curves else converted
    if settings.calibration == "none":
        curve, remark = None, "No LIC is given, as R2* alone was asked for."
    elif not_liver:
        curve, remark = None, f"No LIC is given, as the ROI is not liver: {not_liver}."
    elif not tesla:
        remark = "The field strength is unknown, so no LIC or fat term is used. Give field_strength_t."
    elif curve is None:
        remark = f"No LIC is given, as {lacking}."
    else:
        remark = f"It was converted to dry-weight LIC by the calibration of {citation}, {how}."
    return IronScale(name, citation, settings.grade_limits_mg_per_g, curve, remark)
