"""Gas scans from a far wider range of subjects, protocols and artefacts than any one study, for training."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import fft, ndimage

from parenchyma.phantoms.fields import seeded, smooth_field
from parenchyma.phantoms.lung.gas import GasPhantom
from parenchyma.phantoms.lung.simulation import simulate_gas
from parenchyma.phantoms.scanner import band_limit

_STREAM, _RADIAL_STREAM = 100, 101
_RADIAL_SHARE = 0.3


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _protocol(rng: np.random.Generator, size: float) -> dict[str, Any]:
    """Voxels and field of view shrink a little for a child. The field of view may cut the lungs."""
    geometry = str(rng.choice(["coronal", "axial", "isotropic"], p=[0.41, 0.25, 0.34]))
    pixel_mm = rng.uniform(2.3, 4.3) * size**0.3 if rng.random() < 0.85 else rng.uniform(1.5, 2.2)
    slice_mm = rng.choice([6, 8, 10, 12, 15, 15, 15, 15, 20]) * rng.uniform(0.95, 1.03)
    if geometry == "isotropic":
        slice_mm = pixel_mm = _log_uniform(rng, 2.5, 4.8) * size**0.3 if rng.random() < 0.9 else 6.25
    depth, height, width = size * rng.uniform((190, 260, 290), (280, 480, 400))
    extent_mm = (
        (min(height, 370 * size), depth + 70 * size, width) if geometry == "axial" else (depth, height, width)
    )
    spacing_mm = (slice_mm, pixel_mm, pixel_mm)
    # Fine pixels are nearly always interpolated from a coarser acquisition.
    resolution = pixel_mm / rng.uniform(2.0, 13.0 * size if geometry == "isotropic" else 5.5)
    return {
        "geometry": geometry,
        "spacing_mm": spacing_mm,
        "shape": np.ceil(np.divide(extent_mm, spacing_mm)).astype(int),
        "resolution": np.clip(resolution, 0.2, 1),
        "apodisation": rng.uniform(0, 1) ** 2,
    }


def _radial_protocol(rng: np.random.Generator, size: float) -> dict[str, Any]:
    """A sharp, clean 3D scan with a wide field of view, for `_radial_image` to degrade."""
    voxel_mm = (rng.uniform(5, 7) if rng.random() < 0.5 else rng.uniform(3, 4.5)) * size**0.3
    extent_mm = size * rng.uniform((230, 320, 320), (320, 420, 400))
    return {
        "geometry": "isotropic",
        "spacing_mm": (voxel_mm,) * 3,
        "shape": np.ceil(extent_mm / voxel_mm).astype(int),
        "resolution": 1.0,
        "apodisation": 0.0,
        "snr": 1000.0,
    }


def _starburst(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Streaks that point at the image's centre and grow away from it, as too few spokes leave."""
    offsets = np.stack(np.meshgrid(*[np.linspace(-1, 1, n) * n / max(shape) for n in shape], indexing="ij"))
    radius = np.linalg.norm(offsets, axis=0) + 1e-6
    # Noise read on thin shells changes quickly with direction and slowly with distance.
    shells = offsets / radius * (rng.uniform(10, 26) + rng.uniform(3, 9) * radius)
    return radius * ndimage.map_coordinates(rng.standard_normal((80,) * 3), 40 + shells, order=1)


def _radial_image(rng: np.random.Generator, phantom: GasPhantom, snr: float) -> np.ndarray:
    """Keep a small ball of k-space and zero-fill it, so that the true resolution is as coarse as 24 mm."""
    clean, voxel_mm = phantom.gas.array, float(phantom.gas.spacing_mm[0])
    resolution_mm = max(voxel_mm, rng.uniform(0.12, 1) ** 0.5 * min(24 * phantom.options.size, 4 * voxel_mm))
    frequencies = np.ix_(*[fft.fftfreq(n, voxel_mm) * 2 * resolution_mm for n in clean.shape])
    radius = np.sqrt(sum(frequency**2 for frequency in frequencies))
    response = (radius <= 1) * (1 - rng.random() ** 2 * np.sin(np.pi / 2 * radius) ** 2)
    noise = rng.standard_normal(clean.shape) + 1j * rng.standard_normal(clean.shape)
    if rng.random() < 0.5:
        noise += rng.uniform(0, 5) * _starburst(rng, clean.shape) * np.exp(2j * np.pi * rng.random())
    # The edge of k-space has the fewest samples, so it is the noisiest.
    noise = fft.ifftn(fft.fftn(noise) * response * (1 + rng.uniform(0, 3) * radius))
    sigma = clean[phantom.mask.array].mean() / snr
    return np.abs(fft.ifftn(fft.fftn(clean) * response) + noise * (np.sqrt(2) * sigma / noise.std()))


def _ghosts(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Faint copies from motion, and the haze that undersampled radial and spiral scans leave."""
    axis = int(rng.integers(1, 3))
    ghost = np.roll(image, int(rng.uniform(0.1, 0.9) * image.shape[axis]), axis) * rng.uniform(0, 0.1)
    haze = ndimage.uniform_filter(image, (3, 21, 21)) * rng.uniform(0, 0.2)
    return np.hypot(
        image, ghost + haze * np.abs(smooth_field(rng, image.shape, 1, sigma_mm=rng.uniform(1, 3)))
    )


def _stray_gas(rng: np.random.Generator, phantom: GasPhantom, level: float) -> np.ndarray:
    """Gas in the mouth, bag or tubing: blobs well away from the chest."""
    shape, spacing_mm = phantom.gas.grid.shape, phantom.gas.spacing_mm
    chest = phantom.mask.array | phantom.airways.array
    near = ndimage.maximum_filter(chest, 2 * np.ceil(30 / spacing_mm).astype(int) + 1)
    blobs = np.zeros(shape, np.float32)
    far = np.argwhere(~near)
    for centre in rng.permutation(far)[:3]:
        offsets = np.ix_(*[(np.arange(n) - c) * s for n, c, s in zip(shape, centre, spacing_mm, strict=True)])
        spread = sum((offset / _log_uniform(rng, 4, 28)) ** 2 for offset in offsets)
        blobs += level * _log_uniform(rng, 0.2, 1.5) * np.exp(-(spread**2))
    return blobs * np.exp(rng.uniform(0, 0.4) * smooth_field(rng, shape, spacing_mm, sigma_mm=4))


def _with_artefacts(rng: np.random.Generator, phantom: GasPhantom, image: np.ndarray) -> np.ndarray:
    level = float(np.median(image[phantom.ventilated.array]))
    if rng.random() < 0.35:
        # The heartbeat leaves streaks along one axis.
        steps = (3, *rng.permutation([1, rng.uniform(0.2, 1)]))
        streaks = smooth_field(rng, image.shape, steps, sigma_mm=rng.uniform(0.5, 1))
        image = image * np.exp(rng.uniform(0.04, 0.2) * streaks)
    if rng.random() < 0.4:
        image = _ghosts(rng, image)
    if rng.random() < 0.5:
        image = np.hypot(image, _stray_gas(rng, phantom, level))
    if rng.random() < 0.3 and phantom.options.geometry != "isotropic":
        # Slices acquired one after another differ, as the gas loses its polarisation.
        image = image * np.exp(rng.normal(0, 0.06, (len(image), 1, 1)))
    if rng.random() < 0.15:
        # Sharpening by the scanner deepens vessels and coarsens the texture.
        image = np.abs(image + rng.uniform(0.3, 1) * (image - band_limit(image, kept=0.9, window=1)))
    if rng.random() < 0.1:
        image = np.maximum(image - 1.5 * np.median(image[~phantom.mask.array]), 0)
    if rng.random() < 0.3:
        rows, columns = np.ix_(*[np.linspace(-1, 1, n) for n in image.shape[1:]])
        beyond = np.hypot(rows, columns) > rng.uniform(1, 1.2)
        image = image * ~(beyond & ~(phantom.mask.array | phantom.airways.array).any(axis=0))
    return image.astype(np.float32)


def random_gas_scan(seed: int, *, radial: bool | None = None) -> GasPhantom:
    """Simulate a subject from child to large adult and healthy to very ill, under a random protocol.

    Artefacts are added at random: streaks, ghosts, gas outside the chest, sharpening and a masked background.

    Parameters
    ----------
    seed : int
        The subject, from 0. The same seed and arguments always give the same scans.
    radial : bool, optional
        Whether it is an undersampled 3D radial scan, with streaks and a true resolution as coarse as 24 mm.
        By default, three subjects in ten have one.

    Returns
    -------
    GasPhantom
        The gas image and its truth.
    """
    rng = seeded(seed, _STREAM)
    size = rng.uniform(0.85, 1.12) if rng.random() < 0.65 else rng.uniform(0.55, 0.85)
    if radial is None:
        radial = seeded(seed, _RADIAL_STREAM).random() < _RADIAL_SHARE
    options: dict[str, Any] = {
        "irregularity": rng.uniform(0.6, 2.4),
        "vdp_percent": 75 * rng.random() ** 2.5,
        "snr": (snr := _log_uniform(rng, 5, 60)),
        "shading": _log_uniform(rng, 0.08, 0.55),
        "airway_calibre": _log_uniform(rng, 0.85, 1.55),
        "airway_brightness": _log_uniform(rng, 0.7, 3.5 if radial else 5.5),
    }
    phantom = simulate_gas(
        seed, size=size, **options | (_radial_protocol if radial else _protocol)(rng, size)
    )
    image = _radial_image(rng, phantom, snr) if radial else phantom.gas.array
    return replace(phantom, gas=replace(phantom.gas, array=_with_artefacts(rng, phantom, image)))
