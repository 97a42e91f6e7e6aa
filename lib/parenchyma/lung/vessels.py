"""Pulmonary vessels from the proton image: intensity standardisation, then Frangi's vesselness."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise
from typing import Annotated

import msgspec
import numpy as np

from parenchyma.decisions import MaskEdit
from parenchyma.errors import InputError, check_type
from parenchyma.image.filters import gaussian
from parenchyma.image.morphology import (
    bounding_box,
    dilate_by_box,
    erode,
    filtered_axes,
    in_voxels,
    parts_touching,
    uncropped,
    whole_voxels,
)
from parenchyma.image.volume import Volume, handed_over
from parenchyma.lung.inputs import lungs_on
from parenchyma.lung.levels import robust_maximum
from parenchyma.lung.size import SizeSettings
from parenchyma.reuse import stage
from parenchyma.settings import Fraction, NonNegative, Positive, setting

STANDARD_SCALE = (1.0, 512.0)
_MAD_TO_SD = 1.4826


@dataclass(frozen=True, kw_only=True)
class VesselnessSettings(SizeSettings):
    """The standardisation and the vesselness filter."""

    robust_maximum: bool = setting(
        True,
        "Estimate the in-lung maximum of each image from the tail of its histogram. The paper takes the "
        "brightest voxel.",
    )
    standardise: bool = setting(
        True, "Stretch the dark end of the proton image first. Steady-state images do not need it."
    )
    standard_landmark: Annotated[float, msgspec.Meta(gt=1, lt=512)] = setting(
        385.0,
        "Where 25% of the in-lung maximum lands on the 1 to 512 scale. `train_standard_landmark` derives "
        "it from a site's scans.",
    )
    vessel_sigma_mm: Annotated[float, msgspec.Meta(gt=0, le=30)] = setting(
        3.9, "The scale of the vesselness filter, in mm."
    )
    vessel_alpha: Positive = setting(0.5, "Frangi's weight against blobs.")
    vessel_beta: Positive = setting(15.0, "Frangi's weight against faint structure, on the 1 to 512 scale.")
    vessel_noise_sds: NonNegative = setting(
        3.5,
        "Part of a ridge must stand this many SDs above the lung's own noise. With 0 there is no such "
        "test, as in the paper.",
    )


@dataclass(frozen=True, kw_only=True)
class VesselSettings(VesselnessSettings):
    """How vessels are found in the proton image."""

    exclude_vessels: bool = setting(
        True, "Find vessels in the proton image, so that they are not counted as defects."
    )
    vessel_threshold: Fraction = setting(0.15, "A voxel is vessel at this vesselness and above, from 0 to 1.")


@dataclass(frozen=True, eq=False)
class Vessels:
    """The vessels that were found in the proton image.

    Attributes
    ----------
    standardised : Volume
        The image that was filtered, from 1 to 512.
    vesselness : Volume
        The filter's response, from 0 to 1.
    mask : Volume
        The vessels inside the lungs.
    """

    standardised: Volume
    vesselness: Volume
    mask: Volume


def train_standard_landmark(scans: Iterable[tuple[Volume, Volume]]) -> float:
    """Derive `standard_landmark` from a site's scans: the training step of Zha et al. 2016.

    Each scan's in-lung range is mapped to 1..512, and the positions of 75% of its maximum are averaged.

    Parameters
    ----------
    scans : iterable of (Volume, Volume)
        Pairs of a proton image and its lung mask. A mask on other voxels is resampled by its position in the
        patient.

    Returns
    -------
    float
        The landmark, on the 1 to 512 scale.
    """
    landmarks = []
    for proton, lungs in scans:
        check_type("proton", proton, Volume)
        check_type("lungs", lungs, Volume)
        values = proton.array[lungs_on(proton, lungs.on(proton.grid, labels=True)).array > 0]
        landmarks.append(np.interp(0.75 * values.max(), [values.min(), values.max()], STANDARD_SCALE))
    if not landmarks:
        raise InputError("No scans were given to train on. Give at least one (proton image, lung mask) pair.")
    return float(np.mean(landmarks))


def standardise(
    proton: Volume, lungs: Volume, *, landmark: float | None = 385.0, robust: bool = False
) -> Volume:
    """Map the in-lung minimum to 1, 25% of the in-lung maximum to `landmark`, and that maximum to 512.

    The map is piecewise linear and rounded up (Zha 2016). With no `landmark` it is one straight line, as it
    is when the minimum already lies above 25% of the maximum.

    Parameters
    ----------
    proton : Volume
        The registered proton image.
    lungs : Volume
        The lung mask, on the same voxels in any order. Every value above 0 is lung.
    landmark : float or None, optional
        Where 25% of the maximum lands, on the 1 to 512 scale.
    robust : bool, optional
        Estimate the maximum from the histogram's tail. The paper takes the brightest voxel.

    Returns
    -------
    Volume
        The standardised image, on the grid of `proton`.
    """
    values = np.sort(proton.array[lungs_on(proton, lungs).array > 0])
    low, high = float(values[0]), robust_maximum(values) if robust else float(values[-1])
    knots, targets = [low, high], list(STANDARD_SCALE)
    if landmark is not None and low < high / 4:
        knots.insert(1, high / 4)
        targets.insert(1, landmark)
    # np.interp searches for each voxel's piece, which takes several times as long.
    signal, parts = proton.array.astype(np.float32, copy=False), []
    for (start, end), rise in zip(
        pairwise(np.array(knots, np.float32)), np.diff(targets).tolist(), strict=True
    ):
        parts.append(part := signal.clip(start, end))
        part -= start
        part /= (end - start) or 1
        part *= rise
    mapped = parts[0]
    for term in (targets[0], *parts[1:]):
        mapped += term
    return proton.with_array(handed_over(np.ceil(mapped, out=mapped)))


def _curvatures(
    image: Volume, sigma_mm: float, where: np.ndarray, pairs: Iterable[tuple[int, int]]
) -> Iterator[np.ndarray]:
    """Second derivatives times sigma squared, along each pair of axes, at the voxels in `where`."""
    sigma = in_voxels(sigma_mm, image.grid)
    box = bounding_box(where, 4 * whole_voxels(sigma_mm, image.grid))
    # The sampled kernel does not sum to exactly zero, so the image's level is taken out.
    part, where = image.array[box], where[box].copy()
    part = part - np.float32(part[where].mean())
    for pair in pairs:
        derivative = gaussian(part, sigma, order=np.bincount(pair, minlength=3), mode="nearest")
        yield derivative[where] * float(sigma[list(pair)].prod())


def _above_noise(proton: Volume, inside: np.ndarray, sigma_mm: float, noise_sds: float) -> np.ndarray:
    """Ridges of the raw image that are somewhere sharper than noise and ghosts, followed to half of that."""
    pairs = [(axis, axis) for axis in filtered_axes(proton.grid)]
    laplacian = np.sum(list(_curvatures(proton, sigma_mm, inside, pairs)), axis=0)
    box = bounding_box(inside, 1)
    inside = inside[box]
    clear = ~dilate_by_box(~inside, whole_voxels(1.5 * sigma_mm, proton.grid))[inside]
    sample = laplacian[clear] if clear.any() else laplacian
    usual = np.median(sample)
    noise = _MAD_TO_SD * np.median(np.abs(sample - usual))
    height = np.zeros(inside.shape, np.float32)
    height[inside] = usual - laplacian
    # The lung's outermost pixels are partly chest wall, whose shoulder also curves downwards.
    height *= erode(inside, whole_voxels(sigma_mm, proton.grid))
    least = noise_sds * noise
    return uncropped(parts_touching(height > least / 2, height > least, proton.grid), box, proton.grid.shape)


def _eigenvalues(hessian: list[np.ndarray]) -> list[np.ndarray]:
    """Ascending. Every result filters the whole lung by the paper's rules, and LAPACK is slow at this."""
    if len(hessian) == 3:
        xx, xy, yy = hessian
        mean, spread = (xx + yy) / 2, np.sqrt((xx - yy) ** 2 / 4 + xy**2)
        return [mean - spread, mean + spread]
    # Smith 1961: the three roots of the characteristic cubic.
    xx, xy, xz, yy, yz, zz = hessian
    mean = (xx + yy + zz) / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    spread = np.sqrt((xx**2 + yy**2 + zz**2 + 2 * (xy**2 + xz**2 + yz**2)) / 6)
    determinant = xx * (yy * zz - yz**2) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    angle = np.arccos((determinant / np.maximum(2 * spread**2 * spread, 1e-30)).clip(-1, 1)) / 3
    return [mean + 2 * spread * np.cos(angle + thirds * np.pi / 3) for thirds in (2, 4, 0)]


def _frangi(hessian: list[np.ndarray], alpha: float, beta: float) -> np.ndarray:
    eigenvalues = _eigenvalues(hessian)
    # On a bright ridge the highest eigenvalue is the smallest in size, and the others are negative.
    lowest, *middle, along = eigenvalues
    second = middle[0] if middle else lowest
    bright = (second < 0) & (np.abs(along) <= -second)
    lowest, second = (np.where(bright, across, -1) for across in (lowest, second))
    size = sum(one**2 for one in eigenvalues)
    response = np.exp(-(along**2) / (second * lowest * (2 * alpha**2))) * -np.expm1(-size / (2 * beta**2))
    if middle:
        response *= -np.expm1(-((second / lowest) ** 2) / (2 * alpha**2))
    return response * bright


@stage
def _enhance(proton: Volume, lungs: Volume, settings: VesselnessSettings) -> tuple[Volume, Volume]:
    """The standardised proton image, and its vesselness inside the lungs."""
    inside, sigma_mm = lungs.array > 0, settings.scale(lungs) * settings.vessel_sigma_mm
    landmark = settings.standard_landmark if settings.standardise else None
    image = standardise(proton, lungs, landmark=landmark, robust=settings.robust_maximum)
    ridges = (
        _above_noise(proton, inside, sigma_mm, settings.vessel_noise_sds)
        if settings.vessel_noise_sds
        else inside
    )
    vesselness = np.zeros(inside.shape, np.float32)
    if ridges.any():
        pairs = combinations_with_replacement(filtered_axes(image.grid), 2)
        hessian = list(_curvatures(image, sigma_mm, ridges, pairs))
        vesselness[ridges] = _frangi(hessian, settings.vessel_alpha, settings.vessel_beta)
    return image, lungs.with_array(handed_over(vesselness))


@stage
def _threshold(standardised: Volume, vesselness: Volume, threshold: float) -> Vessels:
    mask = (vesselness.array >= threshold) & (vesselness.array > 0)
    return Vessels(standardised, vesselness, vesselness.with_array(handed_over(mask)))


def find_vessels(proton: Volume, lungs: Volume, settings: VesselSettings = VesselSettings()) -> Vessels:
    """Find vessels as bright ridges in the proton image, by their vesselness V (Zha 2016, figure 2).

    V = exp(-R_A / 2 alpha^2) (1 - exp(-R_B / 2 beta^2)), with R_A the squared ratio of the smaller to the
    larger Hessian eigenvalue and R_B the sum of their squares (Zha 2016). Isotropic scans, which the paper
    did not have, take Frangi's 3D form. The standardisation stretches noise as much as vessels, so by
    default V is 0 wherever noise could have made the ridge.

    Parameters
    ----------
    proton : Volume
        The registered proton image.
    lungs : Volume
        The lung mask, on the same voxels in any order. Every value above 0 is lung.
    settings : VesselSettings, optional
        The filter's scale, weights and threshold.

    Returns
    -------
    Vessels
        The standardised image, V and the vessel mask, on the grid of `proton`.
    """
    check_type("settings", settings, VesselSettings)
    return _threshold(
        *_enhance(proton, lungs_on(proton, lungs), settings.only(VesselnessSettings)),
        settings.vessel_threshold,
    )


@stage
def edited_vessels(vessels: Vessels | None, lungs: Volume, edit: MaskEdit) -> Volume | None:
    """Apply a painted edit to the vessels.

    Parameters
    ----------
    vessels : Vessels or None
        Those that were found, if the step ran.
    lungs : Volume
        The upright lung mask.
    edit : MaskEdit
        The voxels painted in and out.

    Returns
    -------
    Volume or None
        The vessels to keep out of the defects. None when none were sought or painted.
    """
    if not edit:
        return vessels.mask if vessels else None
    found = vessels.mask.array if vessels else np.zeros(lungs.grid.shape, bool)
    return lungs.with_array(edit.apply(found) & (lungs.array > 0))
