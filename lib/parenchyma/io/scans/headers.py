"""Images known by their headers, with the voxels still on disk: what every format is opened into.

A DICOM header and a JSON sidecar both use DICOM's names for their fields.
"""

import hashlib
import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from parenchyma.errors import InputError
from parenchyma.image.grid import Grid

# 2 GB as float32, and twenty times a 12-echo scan of 30 slices of 256 x 256.
MAX_VOXELS = 500_000_000
_MHZ_PER_TESLA = {"1H": 42.577, "3He": 32.434, "129Xe": 11.777}
_NUCLEUS_BY_SYMBOL = {"H": "1H", "PROTON": "1H", "HE": "3He", "XE": "129Xe", "F": "19F"}
# Nominal strengths are rounded: a "3 T" magnet may run at 2.89 T.
_NOMINAL_FIELD_TOLERANCE = 0.08
FIELD_RANGE_T = (0.02, 12.0)

_NOT_MAGNITUDE = {
    *("P", "PHASE", "R", "REAL", "I", "IMAGINARY", "FIELDMAPHZ"),
    *("MOSAIC", "LOCALIZER", "SCREEN SAVE", "SCREEN_SAVE", "MIP", "PROJECTION IMAGE"),
}
_MAPS = re.compile(r"MAP|^(R2|FF$|FAT_FRAC)")
# As ImageType's third value these name a contrast. After it, they name a map.
_RELAXATION_MAPS = {"T1", "T2", "T2_STAR", "B0", "B1"}
# GE's FSA_GEMS, FSI_GEMS and the like name the readout's direction.
_FAT_SUPPRESSION = {"FS", "SFS", "WE", "SPAIR", "SPIR"}
_PLACEHOLDER = re.compile(r"(anon[a-z]*|unknown|none|null|na|removed|deidentified|patient|0*)")
_IDENTIFYING = ("PatientName", "PatientID", "PatientBirthDate", "StudyDate", "InstitutionName")

KEYWORDS = (
    *_IDENTIFYING,
    *("SeriesNumber", "SeriesDescription", "SeriesInstanceUID", "SOPInstanceUID", "InstanceNumber"),
    *("ImageType", "ComplexImageComponent", "EchoTime", "EchoNumbers", "RepetitionTime", "FlipAngle"),
    *("ImagedNucleus", "ImagingFrequency", "MagneticFieldStrength", "ScanningSequence", "EchoPulseSequence"),
    *("ImagesInAcquisition", "SpacingBetweenSlices"),
    *("ScanOptions", "SpectrallySelectedSuppression", "SpectrallySelectedExcitation"),
)


@dataclass(frozen=True)
class Header:
    """What a DICOM header or a JSON sidecar says about one image. Nothing here identifies the patient.

    Attributes
    ----------
    series_number, description, series_uid, image_uid : str
        The series' and image's labels, or "" where absent.
    instance_number, run_number : float
        The image's place in stored order, and GE's count of its raw data, which settles a tie.
    image_count, slice_count : float or None
        How many images of any kind, and how many slices, the scanner says it acquired.
    slice_step_mm : float or None
        The stated distance between slice centres.
    patient_key, visit_key : str or None
        Hashes that tell patients and study dates apart.
    magnitude : bool
        False for phase, real and imaginary images, localisers and scanner maps.
    image_type : tuple of str
        DICOM's words for what it is.
    derived, segmentation : bool
        Whether the image was computed from others, and whether it is a DICOM segmentation.
    echo_time_ms, echo_number : float or None
        Which echo it is.
    weighting : tuple
        The repetition time and the flip angle, as stored.
    spin_echo, fat_suppressed : bool
        The kind of sequence.
    nucleus : str or None
        "1H", "3He", "129Xe" or "19F".
    field_strength_t : float or None
        From the imaging frequency where there is one, or else the nominal strength.
    """

    series_number: str = ""
    description: str = ""
    series_uid: str = ""
    image_uid: str = ""
    instance_number: float = 0
    run_number: float = 0
    image_count: float | None = None
    slice_count: float | None = None
    slice_step_mm: float | None = None
    patient_key: str | None = None
    visit_key: str | None = None
    magnitude: bool = True
    image_type: tuple[str, ...] = ()
    derived: bool = False
    segmentation: bool = False
    echo_time_ms: float | None = None
    echo_number: float | None = None
    weighting: tuple[float | None, float | None] = (None, None)
    spin_echo: bool = False
    fat_suppressed: bool = False
    nucleus: str | None = None
    field_strength_t: float | None = None

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        """Interpret a header's fields.

        Parameters
        ----------
        fields : mapping
            Any of `KEYWORDS`, with the echo time in ms.

        Returns
        -------
        Header
            With defaults for what is absent.
        """
        image_type = _values(fields.get("ImageType"))
        sequence = _words(fields.get("ScanningSequence"))
        nucleus = _nucleus(fields)
        return cls(
            series_number=_text(fields.get("SeriesNumber")),
            description=_description(fields),
            series_uid=_text(fields.get("SeriesInstanceUID")),
            image_uid=_text(fields.get("SOPInstanceUID")),
            instance_number=number(fields.get("InstanceNumber")) or 0,
            image_count=number(fields.get("ImagesInAcquisition")),
            slice_step_mm=number(fields.get("SpacingBetweenSlices")),
            patient_key=_key(fields.get("PatientID")) or _key(fields.get("PatientName")),
            visit_key=_key(fields.get("StudyDate")),
            magnitude=_is_magnitude([*image_type, *_values(fields.get("ComplexImageComponent"))], image_type),
            image_type=tuple(image_type),
            derived="DERIVED" in image_type,
            echo_time_ms=number(fields.get("EchoTime")) or None,
            echo_number=number(fields.get("EchoNumbers")),
            weighting=(number(fields.get("RepetitionTime")), number(fields.get("FlipAngle"))),
            spin_echo=fields.get("EchoPulseSequence") == "SPIN"
            or ("SE" in sequence and "GR" not in sequence),
            fat_suppressed=bool(_FAT_SUPPRESSION & _words(fields.get("ScanOptions")))
            or "FAT" in _words(fields.get("SpectrallySelectedSuppression"))
            or "WATER" in _words(fields.get("SpectrallySelectedExcitation")),
            nucleus=nucleus,
            field_strength_t=_field_strength_t(fields, nucleus),
        )


@dataclass(frozen=True, eq=False)
class StoredImage:
    """A DICOM frame, or one volume of an image file.

    Attributes
    ----------
    grid : Grid
        Where its voxels lie.
    header : Header
        How it was acquired.
    read : callable
        Returns the whole file's stored values. Images of one file share one `read`.
    index : int
        This image's place along the first axis of those values.
    slope, intercept : float
        A voxel's value is stored x slope + intercept.
    stem : str
        What the names of one series' image files have in common. It is "" for DICOM.
    """

    grid: Grid
    header: Header
    read: Callable[[], np.ndarray]
    index: int = 0
    slope: float = 1.0
    intercept: float = 0.0
    stem: str = ""


@dataclass(frozen=True)
class StoredArray:
    """An array in a file, known by its header.

    Attributes
    ----------
    shape : tuple of int
        An image file's axes are (volume, slice, row, column). A bare array keeps its own.
    read : callable
        Returns the array, in that shape.
    affine : ndarray or None
        From (slice, row, column) to LPS in mm, if the header places the image.
    spacing_mm : ndarray or None
        The voxel size along those axes, if the header gives one.
    variable : str
        Its name in a .mat or .npz file, or a segment's name.
    bare : bool
        Whether the format has no geometry at all.
    two_positions : bool
        Whether the header also places it somewhere else, so that its position proves nothing.
    fields : dict
        What the file says of the acquisition, as a JSON sidecar would.
    """

    shape: tuple[int, ...]
    read: Callable[[], np.ndarray]
    affine: np.ndarray | None = None
    spacing_mm: np.ndarray | None = None
    variable: str = ""
    bare: bool = False
    two_positions: bool = False
    fields: dict[str, Any] = field(default_factory=dict)


def check_size(shape: Sequence[int], name: str) -> None:
    """Refuse more than `MAX_VOXELS` voxels, before any is read.

    Parameters
    ----------
    shape : sequence of int
        The lengths that the header gives.
    name : str
        What to call the input in the message.
    """
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise InputError(
            f"{name} is too large: its header gives {' x '.join(map(str, shape))} voxels, and the limit is "
            f"{MAX_VOXELS:,} in all. Check that the file is intact, or export only the series that you need."
        )


def is_signed(array: np.ndarray) -> bool:
    """Tell phase, real and imaginary images from magnitudes, which dip below zero only by interpolation.

    Parameters
    ----------
    array : ndarray
        The voxels.

    Returns
    -------
    bool
        Whether the lowest is at least half as far below zero as the highest is above.
    """
    return bool(np.fmin.reduce(array, axis=None) < -0.5 * np.fmax.reduce(array, axis=None))


def damaged(path: Path) -> InputError:
    """Make the error for a file that cannot be read.

    Parameters
    ----------
    path : Path
        The file.

    Returns
    -------
    InputError
        It names the file, but not its folder.
    """
    return InputError(f"{path.name} is truncated or damaged, and cannot be read. Copy or export it again.")


@contextmanager
def refusing_unreadable(path: Path) -> Iterator[None]:
    """Turn a library's failure on a file into an InputError, in a `with` block.

    The library's own message can quote the header, and so the patient's name. It is dropped.

    Parameters
    ----------
    path : Path
        The file that the block reads.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, MemoryError, ImportError):
        raise
    except PermissionError:
        raise InputError(f"{path.name} cannot be opened: permission denied. Check who may read it.") from None
    except Exception:
        raise damaged(path) from None


def number(value: Any) -> float | None:
    """Read a field as a number.

    Parameters
    ----------
    value : object
        The field's value.

    Returns
    -------
    float or None
        None where it is blank, not finite or not a number.
    """
    try:
        result = float(value)
    except (TypeError, ValueError):
        return None
    return result if math.isfinite(result) else None


def nucleus_named(name: Any) -> str | None:
    """Spell a nucleus in one way.

    Parameters
    ----------
    name : object
        Such as "Xe129".

    Returns
    -------
    str or None
        "1H", "3He", "129Xe" or "19F", or None if it is none of those.
    """
    return _NUCLEUS_BY_SYMBOL.get(re.sub(r"[^A-Z]", "", _text(name).upper()))


def _text(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _values(value: Any) -> list[str]:
    items = value if isinstance(value, Sequence) and not isinstance(value, str) else _text(value).split("\\")
    return [_text(item).upper() for item in items]


def _words(value: Any) -> set[str]:
    return set(re.findall(r"[A-Z0-9]+", " ".join(_values(value))))


def _is_magnitude(marks: list[str], image_type: list[str]) -> bool:
    is_map = any(map(_MAPS.search, marks)) or (
        not {"M", "MAGNITUDE"} & set(image_type) and _RELAXATION_MAPS & set(image_type[3:4])
    )
    return not (is_map or _NOT_MAGNITUDE & set(marks))


def _key(value: Any) -> str | None:
    """A hash of an identifier, or None where de-identification blanked it or left a placeholder."""
    text = re.sub(r"[\W_]", "", _text(value).casefold())
    return None if _PLACEHOLDER.fullmatch(text) else hashlib.sha256(text.encode("utf-8")).hexdigest()


def _description(fields: Mapping[str, Any]) -> str:
    """The series description, which messages show, without any name, ID or date typed into it."""
    description = " ".join(_text(fields.get("SeriesDescription")).split())
    identifiers = " ".join(_text(fields.get(name)) for name in _IDENTIFYING)
    for word in re.findall(r"[^\W_]{3,}", identifiers):
        description = re.sub(re.escape(word), "*", description, flags=re.IGNORECASE)
    return description


def _nucleus(fields: Mapping[str, Any]) -> str | None:
    """Some scanners write 1H whatever they image, so a gas's resonant frequency overrules the name."""
    frequency, nominal = number(fields.get("ImagingFrequency")), number(fields.get("MagneticFieldStrength"))
    for gas in ("129Xe", "3He"):
        if frequency and nominal and _agree(frequency / _MHZ_PER_TESLA[gas], nominal):
            return gas
    return nucleus_named(fields.get("ImagedNucleus"))


def _field_strength_t(fields: Mapping[str, Any], nucleus: str | None) -> float | None:
    """From the imaging frequency where there is one. Unknown if that contradicts the nominal strength."""
    frequency = number(fields.get("ImagingFrequency")) or 0
    stated = (frequency / _MHZ_PER_TESLA.get(nucleus or "1H", math.inf), fields.get("MagneticFieldStrength"))
    low, high = FIELD_RANGE_T
    plausible = [tesla for tesla in map(number, stated) if tesla and low <= tesla <= high]
    return round(plausible[0], 2) if plausible and _agree(plausible[0], plausible[-1]) else None


def _agree(tesla: float, nominal: float) -> bool:
    return abs(tesla / nominal - 1) < _NOMINAL_FIELD_TOLERANCE
