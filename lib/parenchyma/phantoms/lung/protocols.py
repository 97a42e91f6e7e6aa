"""A proton scan of a random torso, under a random protocol. Muscle has a signal of about 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from parenchyma.image.grid import Grid
from parenchyma.image.network import box_weights
from parenchyma.image.volume import Volume
from parenchyma.phantoms.lung.torso import SHAPE, STEP_MM, Tissue, Torso
from parenchyma.phantoms.scanner import magnitude_noise

# The range of each tissue's signal over the usual sequences. The rest lie between 0.6 and 1.5.
_SIGNALS = {
    Tissue.MUSCLE: (0.85, 1.15),
    Tissue.OTHER_MUSCLE: (0.75, 1.3),
    Tissue.INTERCOSTAL: (0.3, 1.3),
    Tissue.BONE: (0.08, 0.9),
    Tissue.MARROW: (0.3, 1.8),
    Tissue.VERTEBRA: (0.25, 1.4),
    Tissue.CORD: (0.4, 2.5),
    Tissue.NODES: (0.3, 1.5),
    Tissue.MYOCARDIUM: (0.4, 1.3),
    Tissue.DIAPHRAGM: (0.4, 1.2),
    Tissue.LIVER: (0.45, 1.8),
    Tissue.STOMACH: (0.3, 2.2),
    Tissue.FLUID: (0.45, 2.5),
}
_FATS = [Tissue.FAT, Tissue.DEEP_FAT, Tissue.MEDIASTINUM, Tissue.EPICARDIUM]
_BLOODS = [Tissue.LEFT_BLOOD, Tissue.RIGHT_BLOOD, Tissue.AORTA, Tissue.VESSEL]
# Where the middle of the lungs lies on the torso's lattice.
_CENTRE = np.array([70.0, 43.0, 64.0])


@dataclass(frozen=True, eq=False)
class TorsoScan:
    """A simulated proton scan with its truth.

    Attributes
    ----------
    proton : Volume
        The magnitude image, with axes "SPL".
    torso : Torso
        The subject.
    edges : list of ndarray
        Along each axis, where evenly spaced points from one end of the scan to the other lie in the torso.
    """

    proton: Volume
    torso: Torso
    edges: list[np.ndarray]

    def lung_fractions(self, shape: Sequence[int]) -> np.ndarray:
        """Measure the true lungs on any voxels that fill the scan's field of view.

        Parameters
        ----------
        shape : sequence of int
            The number of voxels along each axis.

        Returns
        -------
        ndarray
            The fraction of each voxel that is right lung, and that is left lung, along a first axis.
        """
        weights = [_sampled(*axis) for axis in zip(self.edges, shape, SHAPE, strict=True)]
        signed = _along_axes(self.torso.lungs.astype(np.float32), weights)
        signed *= np.float32(0.01 * np.sign(self.edges[2][-1] - self.edges[2][0]))
        return np.stack([-signed, signed]).clip(0, 1)


def _along_axes(values: np.ndarray, weights: Sequence[np.ndarray]) -> np.ndarray:
    """Apply a matrix of shape (new, old) along each axis."""
    slices, rows, columns = weights
    return rows @ (slices @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:]) @ columns.T


def _sampled(edges: np.ndarray, count: int, lattice: int) -> np.ndarray:
    return box_weights(np.interp(np.linspace(0, 1, count + 1), np.linspace(0, 1, len(edges)), edges), lattice)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _field(rng: np.random.Generator, grid: Grid, scale_mm: Sequence[float] | float) -> np.ndarray:
    """Smooth noise with an SD of 1. Unlike `smooth_field` it can be stretched, and it is far quicker."""
    weights = []
    for count, step in zip(grid.shape, grid.spacing_mm / scale_mm, strict=True):
        knots = np.arange(-1, count * step + 2) - rng.random()
        bumps = np.exp(-(np.subtract.outer(np.arange(count) * step, knots) ** 2).clip(max=20))
        weights.append((bumps / np.linalg.norm(bumps, axis=1, keepdims=True)).astype(np.float32))
    return _along_axes(rng.standard_normal([w.shape[1] for w in weights], dtype=np.float32), weights)


def _contrast(rng: np.random.Generator, *, ultrashort: bool) -> np.ndarray:
    """The signal of each tissue."""
    signals = np.array([_log_uniform(rng, *_SIGNALS.get(tissue, (0.6, 1.5))) for tissue in Tissue])
    fat = _log_uniform(rng, 1, 3.5) if rng.random() < 0.85 else _log_uniform(rng, 0.3, 1)
    signals[_FATS] = fat ** rng.uniform((0.9, 0.3, 0, 0), 1.1)
    # From black blood, through spoiled gradient echo, to steady state.
    signals[_BLOODS] = _log_uniform(rng, 0.3, 3) * np.exp(rng.normal(0, 0.25, len(_BLOODS)))
    if rng.random() < 0.25:
        # Fat and water cancel where they meet out of phase.
        signals[Tissue.EPICARDIUM] = rng.uniform(0.15, 0.6)
    if rng.random() < 0.15:
        signals *= np.exp(rng.normal(0, 0.4, len(signals)))
    return (signals ** (rng.uniform(0.15, 0.7) if ultrashort else 1)).astype(np.float32)


def _geometry(
    rng: np.random.Generator, field_mm: Sequence[float], *, ultrashort: bool
) -> tuple[Grid, list[np.ndarray]]:
    """The scan's voxels, and where its field of view lies on the torso's lattice."""
    size = rng.uniform(0.85, 1.12) if rng.random() < 0.75 else rng.uniform(0.5, 0.85)
    scales = size * np.exp(rng.normal(0, (0.09, 0.08, 0.05)))
    spacing = np.full(3, rng.uniform(3, 7) if ultrashort else rng.uniform(3, 4.6))
    extent = np.multiply(field_mm, np.where(rng.random(3) < 0.4, rng.uniform(0.7, 1, 3), 1))
    if not ultrashort and rng.random() < 0.65:
        across = rng.choice(3, p=(0.42, 0.53, 0.05))
        spacing[across] = rng.uniform(7, 18)
        if rng.random() < 0.5:
            wanted = rng.uniform(0.75, 1.3) if rng.random() < 0.9 else rng.uniform(0, 0.5)
            extent[across] = min(extent[across], wanted * (250, 190, 290)[across] * scales[across])
    shape = np.maximum(extent // spacing, 1).astype(int)
    spans = shape * spacing / (STEP_MM * scales)
    centre = _CENTRE + rng.normal(0, (6, 3, 3)) + rng.uniform(-0.5, 0.5, 3) * (spans - (70, 55, 80)).clip(0)
    if rng.random() < 0.06:
        centre[0] += rng.uniform(-60, 40)
    # Rare flips keep a wrong header from being fatal.
    spans *= np.where(rng.random(3) < (0.02, 0.03, 0.25), -1, 1)
    along = np.linspace(-0.5, 0.5, 33)
    edges = [
        middle + span * (along + rng.normal(0, 0.012) * np.sin(2 * np.pi * along + rng.uniform(0, 7)))
        for middle, span in zip(centre, spans, strict=True)
    ]
    return Grid.from_axes(shape.tolist(), spacing.tolist(), "SPL"), edges


def _point_spread(rng: np.random.Generator, grid: Grid, *, ultrashort: bool) -> list[np.ndarray]:
    """Blur and ringing along each encoded axis, as matrices."""
    resolution_mm = rng.uniform(3, 8.5 if ultrashort else 5.5)
    window, matrices = rng.random() ** 2, []
    # Off-resonance gives a radial scan's edges a wide skirt.
    skirt, skirt_mm = ultrashort * rng.uniform(0, 0.25), rng.uniform(8, 22)
    for axis, (count, step) in enumerate(zip(grid.shape, grid.spacing_mm, strict=True)):
        apart_mm = np.subtract.outer(np.arange(count), np.arange(count)) * step
        apart = apart_mm / max(resolution_mm, step)
        spread = np.sinc(apart) + window / 2 * (np.sinc(apart - 1) + np.sinc(apart + 1))
        spread += skirt * resolution_mm / skirt_mm * np.exp(-((apart_mm / skirt_mm) ** 2).clip(max=20))
        spread = np.eye(count) if axis == grid.slice_axis else spread
        matrices.append((spread / spread.sum(axis=1, keepdims=True)).astype(np.float32))
    return matrices


def _blob(at: Sequence[np.ndarray], centre: np.ndarray, widths: np.ndarray) -> np.ndarray:
    a, b, c = (
        np.exp(-(((x - middle) / width) ** 2).clip(max=20)).astype(np.float32)
        for x, middle, width in zip(at, centre, widths, strict=True)
    )
    return a * b * c


def _dimming(rng: np.random.Generator, at: Sequence[np.ndarray], *, ultrashort: bool) -> np.ndarray | float:
    """Signal that tissue loses to motion, flow and saturation: in the heart, the midline and the abdomen."""
    gain: np.ndarray | float = 1.0
    for centre, widths in (
        ((-25, -35, 15), (60, 50, 55)),
        ((0, 70, 0), (170, 55, 45)),
        ((-120, 0, 40), (60, 70, 70)),
    ):
        if rng.random() < (0.6 if ultrashort else 0.3):
            blob = _blob(at, rng.normal(centre, 15), np.multiply(widths, rng.uniform(0.6, 1.5, 3)))
            gain = gain * (1 - rng.uniform(0.2, 0.8) * blob)
    return gain


def _pulsation(
    rng: np.random.Generator, grid: Grid, at: Sequence[np.ndarray], image: np.ndarray
) -> np.ndarray:
    """Rippled ghosts of the beating heart, which cross the lungs along the phase-encoding axis."""
    axis = rng.choice([axis for axis in range(3) if axis != grid.slice_axis])
    heart = image * _blob(at, rng.normal((-25, -30, 15), 10), rng.uniform(35, 70, 3))
    shifts = rng.uniform((-110, 20), (-20, 110)) / grid.spacing_mm[axis]
    ghosts = sum(rng.uniform(0, 0.3) * np.roll(heart, int(shift), axis) for shift in shifts)
    return ghosts * np.abs(_field(rng, grid, np.where(np.arange(3) == axis, 6, 25).tolist()))


def _streaks(rng: np.random.Generator, grid: Grid, at: Sequence[np.ndarray]) -> np.ndarray:
    """Bands that come and go, as undersampled spokes and motion leave."""
    scale_mm = rng.uniform(15, 70, 3)
    scale_mm[rng.integers(3)] = rng.uniform(3, 6)
    heading = rng.standard_normal(3)
    a, b, c = (heading / np.linalg.norm(heading) * 2 * np.pi / rng.uniform(11, 28)).tolist()
    waves = np.sin(a * at[0] + b * at[1] + c * at[2] + 2.5 * _field(rng, grid, 55))
    return (waves + _field(rng, grid, scale_mm.tolist())) * _field(rng, grid, 70)


def scan_torso(
    rng: np.random.Generator, torso: Torso, field_mm: Sequence[float] = (400, 320, 400)
) -> TorsoScan:
    """Scan a torso with a random size, contrast, geometry and set of artefacts.

    The contrast runs from ultrashort echo time, with bright lung, haze and streaks, through spoiled gradient
    echo to steady state, with dark bands. Slices are thin or thick, in any plane, and may cut the lungs.

    Parameters
    ----------
    rng : numpy.random.Generator
        The source of random numbers.
    torso : Torso
        The subject.
    field_mm : sequence of float, default (400, 320, 400)
        The largest field of view from foot to head, front to back and right to left, in mm.

    Returns
    -------
    TorsoScan
        The proton image and its true lungs.
    """
    ultrashort, uniform = rng.random() < 0.4, rng.uniform
    grid, edges = _geometry(rng, field_mm, ultrashort=ultrashort)
    weights = [_sampled(*axis) for axis in zip(edges, grid.shape, SHAPE, strict=True)]
    places = [(w @ np.arange(n) - c) * STEP_MM for w, n, c in zip(weights, SHAPE, _CENTRE, strict=True)]
    at = np.ix_(*[place.astype(np.float32) for place in places])
    image = _along_axes(
        (_contrast(rng, ultrashort=ultrashort) / 100).take(torso.tissues) * torso.solid, weights
    )
    image *= np.exp(uniform(0, 0.2) * _field(rng, grid, uniform(6, 25))) * _dimming(
        rng, at, ultrashort=ultrashort
    )
    if not ultrashort and rng.random() < 0.25:
        image *= 1 - uniform(0.4, 0.95) * np.exp(
            -((4 * _field(rng, grid, uniform(50, 110)) - 4) ** 2).clip(max=20)
        )
    parenchyma = uniform(0.08, 0.42) if ultrashort else _log_uniform(rng, 0.015, 0.25)
    # Lung is denser towards the back of someone lying down.
    density = np.exp(uniform(0, 0.35) * _field(rng, grid, uniform(8, 40)) + uniform(-0.003, 0.005) * at[1])
    image += parenchyma / 100 * density * _along_axes(torso.hazy.astype(np.float32), weights)

    # Surface coils leave the middle of the body dim, and a short coil its ends.
    middle = _blob(at, rng.normal(0, (40, 25, 15)), uniform((120, 60, 80), (400, 200, 180)))
    shading = (
        uniform(0, 0.3) * _field(rng, grid, uniform(80, 200))
        - uniform(-0.2, 1.2 if ultrashort else 0.8) * middle
    )
    image *= np.exp(shading - (rng.random() ** 3 * (at[0] / 150) ** 2).clip(max=5))
    level = float(np.percentile(image[::3, ::3, ::3], 80)) + 0.05
    if not ultrashort and rng.random() < 0.3:
        axis = rng.integers(3)
        image += uniform(0, 0.12) * np.roll(image, rng.integers(grid.shape[axis]), axis)
    if not ultrashort and rng.random() < 0.35:
        image += _pulsation(rng, grid, at, image)
    if ultrashort or rng.random() < 0.15:
        image += level * uniform(0, 0.2) * (1 + 0.4 * _field(rng, grid, uniform(30, 90)))
    if ultrashort or rng.random() < 0.3:
        image += level * uniform(0, 0.07 if ultrashort else 0.03) * _streaks(rng, grid, at)
    spread = _point_spread(rng, grid, ultrashort=ultrashort)
    sigma = level / _log_uniform(rng, 7, 70)
    if rng.random() < 0.5:
        image = magnitude_noise(rng, _along_axes(image, spread), sigma=sigma)
    else:
        # Zero filling blurs the noise too.
        image = np.abs(_along_axes(image + 1.3 * sigma * rng.standard_normal(grid.shape, np.float32), spread))
    if rng.random() < 0.1:
        image *= _blob(at, np.zeros(3), uniform(170, 260, 3)) > 0.37
    return TorsoScan(Volume(image, grid, nucleus="1H"), torso, edges)
