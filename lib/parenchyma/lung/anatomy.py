"""The first stage of the lung analysis: where the lungs are, and the proton image laid over the gas."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from parenchyma.decisions import MaskEdit
from parenchyma.errors import InputError, check_type
from parenchyma.flags import Flag, flag
from parenchyma.image.morphology import bounding_box
from parenchyma.image.network import open_model
from parenchyma.image.resampling import cropped
from parenchyma.image.volume import Volume, on_grid
from parenchyma.lung.airways import AirwaySegmentation
from parenchyma.lung.cavity.fcm import paired_cavity
from parenchyma.lung.cavity.gas import settle_wall, without_dark_lining
from parenchyma.lung.cavity.outline import tidied
from parenchyma.lung.cavity.segmentation import Cavity, CavitySettings, find_cavity
from parenchyma.lung.decisions import Decisions, Point
from parenchyma.lung.inputs import check_lung_signal
from parenchyma.lung.registration.edges import fit_edges
from parenchyma.lung.registration.landmarks import fit_landmarks
from parenchyma.lung.registration.quality import RegistrationQuality, assess
from parenchyma.lung.registration.tracing import trace_gas
from parenchyma.lung.registration.transform import Registration, RegistrationMethod
from parenchyma.lung.sides import split_sides
from parenchyma.lung.size import SizeSettings
from parenchyma.masks import UnplacedGrid, on_same_voxels, place_mask
from parenchyma.reuse import stage
from parenchyma.settings import setting

if TYPE_CHECKING:
    from parenchyma.lung.settings import Settings

_MARGIN_MM = 25.0
Landmarks = Sequence[tuple[Point, Point]]
PAPER: dict[str, Any] = {"cavity_method": "region_growing", "registration": "affine"}
_CAVITY_TEXTS = {
    "automatic": "by a 3D U-Net, with its edge settled at half height between parenchyma and chest wall",
    "region_growing": "by seeded region growing",
    "spatial_fcm": "together with the gas image, by spatial fuzzy c-means",
}
_REGISTRATION_TEXTS = {
    "deformable": "automatically, by an affine and then a smooth deformable fit of the lungs' edges",
    "affine": "automatically, by an affine fit of the lungs' edges",
    "landmarks": "by an affine transform fitted to landmarks on one slice",
    "none": "by the positions in their headers alone",
}


@dataclass(frozen=True, kw_only=True)
class AnatomySettings(CavitySettings, SizeSettings):
    """How the lung cavity is found, and how the proton image is registered to the gas image."""

    registration: RegistrationMethod = setting(
        "deformable",
        "How the proton image is laid over the gas image: `deformable`; `affine`; `landmarks`, which "
        "refuses a scan that has none; or `none`, which trusts the headers. Landmarks in a scan's "
        "decisions always take its place.",
    )


@dataclass(frozen=True, eq=False, repr=False)
class Anatomy:
    """Where the lungs are, on the gas image's grid.

    Attributes
    ----------
    lungs : Volume
        1 for the right lung and 2 for the left. For a gas image alone, the mask of ventilated lung.
    proton : Volume or None
        The registered proton image.
    cavity : Cavity or None
        The cavity in the proton image. None when a mask was given.
    registration : Registration or None
        The transform between the two images.
    quality : RegistrationQuality or None
        How well they line up.
    flags : tuple of Flag
        Doubts about the cavity and the registration.
    model_sha256 : str or None
        The digest of the cavity network's weights, if its lungs were used, even if only to register.
    """

    lungs: Volume
    proton: Volume | None = None
    cavity: Cavity | None = None
    registration: Registration | None = None
    quality: RegistrationQuality | None = None
    flags: tuple[Flag, ...] = ()
    model_sha256: str | None = None

    def summary(self) -> dict[str, Any]:
        """Return the "anatomy" entry of result.json."""
        measures = (
            asdict(self.quality) if self.quality else dict.fromkeys(RegistrationQuality.__annotations__)
        )
        return {
            "cavity_method": self.cavity.method if self.cavity else "given",
            "registration": self.registration.method if self.registration else None,
            **measures,
        }

    def methods_text(self) -> str:
        """Return this step's sentences of the methods paragraph."""
        sentences = [
            f"The lung cavity was found in the proton image {_CAVITY_TEXTS[self.cavity.method]}."
            if self.cavity
            else "The lung mask was supplied."
        ]
        if self.cavity:
            weights = (
                "were trained on simulated scans only"
                if self.cavity.is_shipped_model
                else "are the site's own"
            )
            sentences.append(
                f"The cavity network's weights {weights} (SHA-256 {self.cavity.model_sha256[:12]})."
            )
        if self.registration:
            residual_mm = self.registration.landmark_residual_mm
            residual = "" if residual_mm is None else f" (residual {residual_mm:.1f} mm)"
            how = _REGISTRATION_TEXTS[self.registration.method]
            sentences.append(f"The proton image was registered to the gas image {how}{residual}.")
        return " ".join(sentences)


@dataclass(frozen=True, eq=False)
class _Alignment:
    """`cavity` (registered) and `gas` are volume fractions in a box of the coarsened gas grid."""

    registration: Registration
    cavity: Volume
    gas: Volume
    quality: RegistrationQuality
    model_sha256: str

    def anatomy(self, lungs: Volume, proton: Volume, cavity: Cavity | None = None) -> Anatomy:
        placed = not any(isinstance(grid, UnplacedGrid) for grid in (lungs.grid, proton.grid))
        flags = (*(cavity.flags if cavity else ()), *self.quality.flags(headers_agree=placed))
        registered = self.registration.apply(proton)
        return Anatomy(
            _sides(lungs), registered, cavity, self.registration, self.quality, flags, self.model_sha256
        )


def _sides(lungs: Volume) -> Volume:
    if not lungs.array.any():
        raise InputError(
            "The proton image's lungs lie outside the gas image. Check that both scans come from one "
            "examination, and the registration setting."
        )
    return split_sides(lungs)


def _chosen_registration(
    gas: Volume, proton: Volume, method: RegistrationMethod, landmarks: Landmarks
) -> Registration | None:
    """The one that landmarks or the headers fix. None when it is left to the automatic fit."""
    if len(landmarks) or method == "landmarks":
        return fit_landmarks(landmarks, gas.grid, proton.grid)
    return Registration.from_function("none", gas.grid) if method == "none" else None


def _align(
    gas: Volume,
    proton: Volume,
    ventilated: Volume | None,
    airways: Volume | None,
    cavity: Cavity,
    chosen: Registration | None,
    *,
    deformable: bool,
) -> _Alignment:
    traced = trace_gas(gas, ventilated, airways)
    # The network's wall is the smoother guide, unless it is in dispute.
    guide = cavity.fraction if cavity.flags else cavity.rough
    registration, match = (
        (chosen, None) if chosen else fit_edges(traced, guide, gas.grid, deformable=deformable)
    )
    moved = registration.apply(guide, traced.fraction.grid)
    margin = np.ceil(_MARGIN_MM / moved.spacing_mm).astype(int)
    box = bounding_box(np.maximum(moved.array, traced.fraction.array) > 0.25, margin)
    moved, fraction = cropped(moved, box), cropped(traced.fraction, box)
    quality = assess(registration, moved, fraction, match, proton=proton, airways=airways)
    return _Alignment(registration, moved, fraction, quality, cavity.model_sha256)


def _placed(mask: Volume, gas: Volume, proton: Volume, registration: Registration) -> Volume:
    """A mask that lies on the proton image's voxels, and not on the gas's, moves with the proton image."""
    if on_same_voxels(mask, gas.grid) is not None or on_same_voxels(mask, proton.grid) is None:
        return place_mask(mask, gas.grid, name="lung mask", proton=proton.grid, gas=gas)
    return registration.apply_to_mask(place_mask(mask, proton.grid, name="lung mask"))


def _unaligned(gas: Volume, proton: Volume, mask: Volume, chosen: Registration | None) -> Anatomy:
    """A mask needs no cavity, so a proton image without recognisable lungs stays where its header says."""
    registration = chosen or Registration.from_function("none", gas.grid)
    flags = (
        ()
        if chosen
        else (flag("poor_registration", seen="no lungs were found in the proton image, so it was not moved"),)
    )
    lungs = _sides(_placed(mask, gas, proton, registration))
    return Anatomy(lungs, registration.apply(proton), registration=registration, flags=flags)


def _found_lungs(cavity: Cavity, aligned: _Alignment, airways: Volume | None, sizes: SizeSettings) -> Volume:
    aligned.quality.check_same_chest()
    fraction, grid = aligned.cavity, aligned.registration.grid
    if cavity.method != "automatic" and not cavity.flags:
        moved = partial(aligned.registration.apply, grid=fraction.grid)
        own = (
            paired_cavity(moved(cavity.darkness), aligned.gas, fraction)
            if cavity.method == "spatial_fcm"
            else moved(cavity.fraction)
        )
        fraction = without_dark_lining(own, fraction, aligned.gas)
    # Under an unventilated rind, the edge of the gas is not the wall.
    if not aligned.quality.rind_mm:
        scale = sizes.scale(cavity.fraction.with_array(cavity.fraction.array >= 0.5))
        fraction = settle_wall(fraction, aligned.gas, scale)
    lungs = tidied(fraction, grid)
    return Volume(lungs if airways is None else lungs & (airways.array == 0), grid)


@stage
def find_anatomy(
    gas: Volume,
    proton: Volume | None,
    mask: Volume | None = None,
    settings: AnatomySettings | None = None,
    *,
    landmarks: Landmarks = (),
    seeds: Sequence[Point] = (),
    airways: Volume | None = None,
    ventilated: Volume | None = None,
) -> Anatomy:
    """Find the lungs, and register the proton image to the gas image.

    Zha et al. 2016 grow the cavity from seeds and register with an affine transform, as `Settings.paper()`
    does. The defaults need no seeds, and add a deformable fit.

    Parameters
    ----------
    gas : Volume
        The upright gas image.
    proton : Volume or None
        The proton image, on any grid.
    mask : Volume or None
        A lung mask, which is used as it is. Without one, the lungs are the proton image's cavity.
    settings : AnatomySettings, optional
        The cavity and registration methods.
    landmarks : sequence of pairs of points, optional
        Each is (point in the gas image, the same place in the proton image), in patient mm.
    seeds : sequence of points, optional
        Points inside the lungs of the proton image, in patient mm, for region growing.
    airways : Volume, optional
        A mask on the gas image's voxels, which is taken out of a cavity that was found.
    ventilated : Volume, optional
        The network's mask of ventilated lung. Signal far from it, such as streaks, is then not taken for gas.

    Returns
    -------
    Anatomy
        The lungs and the registered proton image, on the grid of `gas`.
    """
    check_type("gas", gas, Volume)
    check_type("proton", proton, Volume | None)
    check_type("mask", mask, Volume | None)
    check_type("settings", settings, AnatomySettings | None)
    airways = on_grid(airways, gas.grid, "airway mask")
    settings = settings or AnatomySettings()
    if proton is None:
        if mask is None:
            raise InputError("The lung cavity needs a proton image or a lung mask, and neither was given.")
        return Anatomy(split_sides(place_mask(mask, gas.grid, name="lung mask", gas=gas)))
    chosen = _chosen_registration(gas, proton, settings.registration, landmarks)
    # A wrong model file is refused here, and not taken below for an image without lungs.
    open_model("cavity", settings.cavity_model)
    if mask is not None:
        settings, seeds = settings.replace(cavity_method="automatic"), ()
    try:
        cavity = find_cavity(proton, settings, seeds=seeds)
    except InputError:
        if mask is None:
            raise
        return _unaligned(gas, proton, mask, chosen)
    deformable = settings.registration == "deformable"
    aligned = _align(gas, proton, ventilated, airways, cavity, chosen, deformable=deformable)
    if mask is None:
        return aligned.anatomy(_found_lungs(cavity, aligned, airways, settings), proton, cavity)
    return aligned.anatomy(_placed(mask, gas, proton, aligned.registration), proton)


@stage
def edited(mask: Volume, edit: MaskEdit) -> Volume:
    """Apply a painted edit to a mask.

    Parameters
    ----------
    mask : Volume
        An upright mask.
    edit : MaskEdit
        The voxels painted in and out.

    Returns
    -------
    Volume
        The edited mask.
    """
    return mask.with_array(edit.apply(mask.array)) if edit else mask


def locate_lungs(
    gas: Volume,
    proton: Volume | None,
    mask: Volume | None,
    airways: AirwaySegmentation,
    settings: "Settings",
    picks: Decisions,
) -> Anatomy:
    """Run `find_anatomy` under a scan's decisions, or take the ventilated lung of a gas image alone.

    Parameters
    ----------
    gas : Volume
        The upright gas image.
    proton : Volume or None
        The proton image, on any grid.
    mask : Volume or None
        A lung mask, which is used as it is. Without one, the lungs are the proton image's cavity.
    airways : AirwaySegmentation
        The network's labels.
    settings : Settings
        The settings in use.
    picks : Decisions
        The landmarks, the seeds and any airways that were painted out.

    Returns
    -------
    Anatomy
        The lungs, before any painted edit of them.
    """
    if proton is None and mask is None:
        return Anatomy(airways.ventilated)
    # Airways that were painted in are taken out afterwards, which spares a brush stroke the registration.
    known = (
        edited(airways.airways, MaskEdit(removed=picks.airway_edit.removed))
        if settings.remove_airways
        else None
    )
    return find_anatomy(
        gas,
        proton,
        mask,
        settings.only(AnatomySettings),
        landmarks=picks.landmarks,
        seeds=picks.seeds,
        airways=known,
        ventilated=airways.ventilated,
    )


@stage
def edited_lungs(
    found: Volume, lung_edit: MaskEdit, airway_edit: MaskEdit, gas: Volume, proton: Volume | None
) -> Volume:
    """Apply the painted edits to the lungs, and refuse them if they hold no signal to measure.

    Parameters
    ----------
    found : Volume
        The lungs of an `Anatomy`.
    lung_edit, airway_edit : MaskEdit
        What was painted. Airways that were painted in are taken out of the lungs.
    gas, proton : Volume
        The images as they were given. `proton` may be None.

    Returns
    -------
    Volume
        The lungs that are measured: 1 for right and 2 for left.
    """
    inside = MaskEdit(removed=airway_edit.added).apply(lung_edit.apply(found.array))
    check_lung_signal(gas, proton, found.with_array(inside))
    has_sides = found.array.dtype != bool and not lung_edit.added
    return found.with_array(found.array * inside) if has_sides else split_sides(found.with_array(inside))
