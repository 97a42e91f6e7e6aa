"""A liver result in words. A bound is always rounded to its safe side, and said to be one."""

from math import ceil, floor

from parenchyma.liver.calibration import Model
from parenchyma.liver.measurement import Measurement
from parenchyma.liver.r2star.relaxometry import TRUNCATION_LEVEL, Relaxometry
from parenchyma.liver.roi.selection import RoiSignal
from parenchyma.liver.vessels.exclusion import VesselExclusion

_PAPER = "BMC Medical Imaging 2015, 15:52"
_ROI_SOURCES = {
    "given": "The region of interest was supplied",
    "automatic": "The liver was found automatically",
    "polygon": "The region of interest was drawn as a polygon",
}
_FLOOR_SOURCES = {
    "late echoes": "the liver's own late echoes",
    "background": "the air around the patient",
    "curvature": "the darkest tissue and the shape of the decay, as the image has no background",
}


def _figure(value: float | None, digits: int, unit: str, is_bound: bool) -> str:
    if value is None or (is_bound and value < 10**-digits):  # "At least 0" says nothing.
        return "not measured"
    if is_bound:
        return f"at least {floor(value * 10**digits) / 10**digits:.{digits}f}{unit}"
    return f"{value:.{digits}f}{unit}"


def lic_text(measured: Measurement) -> str:
    """Put an LIC in words.

    Parameters
    ----------
    measured : Measurement
        The figures.

    Returns
    -------
    str
        Such as "7.2 mg/g", "at least 15.3 mg/g" or "not measured".
    """
    return _figure(measured.lic_mg_per_g, 1, " mg/g", measured.is_lower_bound)


def r2star_text(measured: Measurement) -> str:
    """Put an R2* in words.

    Parameters
    ----------
    measured : Measurement
        The figures.

    Returns
    -------
    str
        Such as "283/s" or "at least 600/s".
    """
    return _figure(measured.r2star_per_s, 0, "/s", measured.is_lower_bound)


def molar_lic_text(measured: Measurement) -> str:
    """Put an LIC in words, in μmol/g.

    Parameters
    ----------
    measured : Measurement
        The figures.

    Returns
    -------
    str
        Such as "129 μmol/g" or "at least 273 μmol/g".
    """
    return _figure(measured.lic_umol_per_g, 0, " μmol/g", measured.is_lower_bound)


def t2star_text(measured: Measurement) -> str:
    """Put a T2* in words.

    Parameters
    ----------
    measured : Measurement
        The figures.

    Returns
    -------
    str
        Such as "3.53 ms", or "at most 1.67 ms" where R2* is a lower bound.
    """
    if measured.is_lower_bound and measured.t2star_ms:
        return f"at most {ceil(100 * measured.t2star_ms) / 100:.2f} ms"
    return _figure(measured.t2star_ms, 2 if (measured.t2star_ms or 0) < 10 else 1, " ms", False)


def headline(measured: Measurement) -> str:
    """Put a measurement in one line.

    Parameters
    ----------
    measured : Measurement
        The figures.

    Returns
    -------
    str
        The LIC, its grade and R2*.
    """
    if measured.lic_mg_per_g is None:
        return f"R2* {r2star_text(measured)}; no LIC"
    return f"LIC {lic_text(measured)} ({measured.grade or 'grade unknown'}), R2* {r2star_text(measured)}"


def fat_text(relaxometry: Relaxometry) -> str:
    """Put the signal fat fraction in words.

    Parameters
    ----------
    relaxometry : Relaxometry
        The fits.

    Returns
    -------
    str
        Such as "12%", "between 4 and 19%" where the echoes do not determine it, or "not fitted".
    """
    if relaxometry.fat_percent is not None:
        return f"{relaxometry.fat_percent:.0f}%"
    if ends := relaxometry.fat_range_percent:
        return f"between {floor(ends[0])} and {ceil(ends[1])}%"
    return "not determined by these echoes" if relaxometry.confounders.fat_field_t else "not fitted"


def _model_text(relaxometry: Relaxometry, model: Model) -> str:
    if model == "offset":
        held = ", held at zero as these echoes do not determine it" * relaxometry[model].offset_is_held
        return f"an exponential with a constant offset (Saiviroonporn et al., {_PAPER}){held}"
    if model == "truncated":
        used = len(relaxometry[model].echo_times_ms)
        return (
            f"an exponential, on the first {used} echoes (those above {TRUNCATION_LEVEL:g} times "
            "the noise floor, and at least two)"
        )
    shared = relaxometry.confounders
    fraction = fat_text(relaxometry)
    fat = f"a six-peak fat term (signal fat fraction {fraction})" if shared.fat_field_t else "no fat term"
    return (
        f"the mean magnitude of an exponential in noise, with the floor taken from "
        f"{_FLOOR_SOURCES[shared.floor_source]}. A slow component, any alternation of odd and even echoes, "
        f"and {fat} were shared over the region"
    )


def methods_text(
    region: RoiSignal,
    relaxometry: Relaxometry,
    measured: Measurement,
    exclusion: VesselExclusion,
    *,
    excluded_ms: list[float],
    without_traces: bool,
    painted: bool,
) -> str:
    """Write a methods paragraph.

    Parameters
    ----------
    region, relaxometry, measured, exclusion
        The results of the stages.
    excluded_ms : list of float
        The times of any echoes that were left out, in ms.
    without_traces, painted : bool
        Whether more than the vessels was left out, and whether a person corrected a mask.

    Returns
    -------
    str
        The paragraph.
    """
    times_ms = region.echoes.echo_times_ms
    outcome = (
        "The signal was gone by the second echo, so a lower bound on R2* is reported."
        if measured.is_lower_bound
        else f"The median R2* of the remaining {measured.pixels} pixels is reported."
    )
    sentences = [
        f"{_ROI_SOURCES[region.source]} ({len(region.signal)} pixels).",
        f"In each pixel, {len(times_ms)} echoes from {times_ms[0]:.3g} to {times_ms[-1]:.3g} ms were "
        f"fitted by least squares with {_model_text(relaxometry, measured.model)}.",
        *[f"The echo at {time_ms:.3g} ms was left out as spoilt." for time_ms in excluded_ms],
        exclusion.methods_text(),
        *["Pixels with traces of blood, and their neighbours, were left out too."] * without_traces,
        *["The masks were corrected by a person."] * painted,
        outcome,
        f"This protocol can measure R2* up to about {relaxometry.highest_r2star_per_s:.0f}/s.",
        measured.scale.remark,
    ]
    return " ".join(sentences)
