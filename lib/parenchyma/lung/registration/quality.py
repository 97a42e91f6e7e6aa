"""How well the registered cavity and the gas agree, and the flag when they do not."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from parenchyma.errors import InputError
from parenchyma.flags import Flag, flag
from parenchyma.image.morphology import dilate, erode, opening, whole_voxels
from parenchyma.image.volume import Volume, on_grid
from parenchyma.lung.registration.edges import EdgeMatch
from parenchyma.lung.registration.outline import sample, subsample
from parenchyma.lung.registration.transform import Registration

_TOLERANCE_MM = 3.5
_MOST_GAS_OUTSIDE_PERCENT = 5.0
_LEAST_WALL_REACHED_PERCENT = 15.0
_MOST_LANDMARK_RESIDUAL_MM = 6.0
_MOST_SHIFT_MM = 40.0
_MOST_VOLUME_CHANGE_PERCENT = 35.0
# The least of the gas's edge on the wall, and that limit's range. Another person's lungs can be made to fit,
# but only by a distortion, and each SD of that raises the limit. A matching trachea lowers it.
_LEAST_ON_WALL_PERCENT, _PERCENT_FOR_DISTORTION, _PERCENT_FOR_TRACHEA = 28.0, 25.0, 15.0
_LIMIT_PERCENTS = (35.0, 80.0)
_UNSEEN_TRACHEA_PERCENT = 60.0
# With gas on this much of the wall, there is too little defect for a misfit to have made it.
_FILLED_PERCENT = 78.0
_LEAST_AIRWAY_ML = 3.0
# Where else the trachea is looked for: to the sides, the front and the back.
_TRACHEA_SHIFTS_MM = np.array([(x, y, 0) for x, y in product(range(-15, 16, 5), repeat=2)])
# Beyond these, the two scans cannot show one chest.
_UNRELATED_OUTSIDE_PERCENT, _UNRELATED_VOLUME_RATIO = 40.0, 2.5


@dataclass(frozen=True)
class RegistrationQuality:
    """Measures of a registration, which need no ground truth.

    Attributes
    ----------
    shift_mm : float
        How far the centre of the lungs was moved, in mm, beyond what the headers say.
    volume_change_percent : float
        How much larger the lungs were in the proton scan.
    gas_outside_percent : float
        The ventilated voxels, other than airways, that lie clear of the registered cavity.
    wall_reached_percent : float
        How much of the cavity's wall has an edge of gas on it. This is the evidence for the registration.
    landmark_residual_mm : float or None
        The root-mean-square distance between the pairs of landmarks, in mm, if there were any.
    edge_on_wall_percent : float or None
        How much of the gas's edge that runs along the wall lies within 3 mm of it, after the affine fit. This
        and the next three are None unless the registration was automatic.
    distortion : float or None
        How unlike the change between two breath-holds that fit's stretch and rotation are, in SDs.
    rind_mm : float or None
        How far the gas stops short of the wall all round, in mm.
    better_mirrored : str or None
        The way, such as "left to right", in which the proton image would fit clearly better if mirrored.
    trachea_match_percent : float or None
        How dark the proton image is under the gas's airways: 100 if no place within 15 mm is darker, and 0 if
        it is no darker than the median place. None when the gas shows no airways.
    """

    shift_mm: float
    volume_change_percent: float
    gas_outside_percent: float
    wall_reached_percent: float
    landmark_residual_mm: float | None
    edge_on_wall_percent: float | None = None
    distortion: float | None = None
    rind_mm: float | None = None
    better_mirrored: str | None = None
    trachea_match_percent: float | None = None

    def check_same_chest(self) -> None:
        """Raise an InputError if the two scans agree too little to show one chest."""
        ratio = 1 + self.volume_change_percent / 100
        alike = 1 / _UNRELATED_VOLUME_RATIO < ratio < _UNRELATED_VOLUME_RATIO
        if self.gas_outside_percent > _UNRELATED_OUTSIDE_PERCENT or not alike:
            raise InputError(
                f"The gas does not fit the proton image's lungs: {self.gas_outside_percent:.0f}% is outside, "
                f"after a change in volume of {self.volume_change_percent:+.0f}%. Check that the scans show "
                "one chest and are not swapped, and any seeds or landmarks; or give a mask."
            )

    def flags(self, *, headers_agree: bool) -> tuple[Flag, ...]:
        """Judge the registration.

        Parameters
        ----------
        headers_agree : bool
            False when either scan's position in the patient is unknown, so that any shift is plausible.

        Returns
        -------
        tuple of Flag
            `poor_registration`, naming each measure that is past its limit, and `unventilated_rind`.
        """
        residual_mm = self.landmark_residual_mm or 0
        on_wall = 100 if self.edge_on_wall_percent is None else self.edge_on_wall_percent
        trachea = (
            _UNSEEN_TRACHEA_PERCENT if self.trachea_match_percent is None else self.trachea_match_percent
        )
        elsewhere = ", and the trachea lies elsewhere" if trachea < _UNSEEN_TRACHEA_PERCENT else ""
        least = _LEAST_ON_WALL_PERCENT + _PERCENT_FOR_DISTORTION * (self.distortion or 0)
        least = np.clip(least - _PERCENT_FOR_TRACHEA * trachea / 100, *_LIMIT_PERCENTS)
        doubts = {
            f"the proton image fits better when mirrored {self.better_mirrored}": bool(self.better_mirrored),
            f"only {on_wall:.0f}% of the gas's edge follows the lungs' wall{elsewhere}": bool(
                on_wall < least and self.wall_reached_percent < _FILLED_PERCENT
            ),
            f"{self.gas_outside_percent:.0f}% of the gas lies outside the proton image's lungs": (
                self.gas_outside_percent > _MOST_GAS_OUTSIDE_PERCENT
            ),
            f"gas reaches only {self.wall_reached_percent:.0f}% of the lungs' wall": (
                self.wall_reached_percent < _LEAST_WALL_REACHED_PERCENT and not self.rind_mm
            ),
            f"the landmarks miss by {residual_mm:.1f} mm": residual_mm > _MOST_LANDMARK_RESIDUAL_MM,
            f"it moved the lungs by {self.shift_mm:.0f} mm": headers_agree and self.shift_mm > _MOST_SHIFT_MM,
            f"the lungs' volume differs by {self.volume_change_percent:+.0f}% in the proton scan": (
                abs(self.volume_change_percent) > _MOST_VOLUME_CHANGE_PERCENT
            ),
        }
        seen = [doubt for doubt, holds in doubts.items() if holds]
        flags = (flag("poor_registration", seen="; ".join(seen)),) if seen else ()
        return (*flags, flag("unventilated_rind", rind_mm=self.rind_mm)) if self.rind_mm else flags


def _percent(part: np.ndarray, whole: np.ndarray) -> float:
    return 100 * int(np.count_nonzero(part & whole)) / max(int(np.count_nonzero(whole)), 1)


def _trachea_match_percent(registration: Registration, proton: Volume, airways: Volume) -> float | None:
    """The fit never sees the trachea, so it is independent evidence."""
    if np.count_nonzero(airways.array) * airways.grid.voxel_ml < _LEAST_AIRWAY_ML:
        return None
    points_mm = registration.to_proton(airways.grid.to_patient(subsample(airways.array, 300)))
    signals = sample(proton, points_mm + _TRACHEA_SHIFTS_MM[:, None]).mean(axis=1)
    usual, darkest, own = np.median(signals), signals.min(), signals[len(signals) // 2]
    return 100 * float(max(usual - own, 0) / (usual - darkest)) if usual > darkest else None


def assess(
    registration: Registration,
    cavity: Volume,
    gas: Volume,
    match: EdgeMatch | None = None,
    *,
    proton: Volume | None = None,
    airways: Volume | None = None,
) -> RegistrationQuality:
    """Measure how well the registered cavity and the gas agree.

    Parameters
    ----------
    registration : Registration
        The registration that is being judged.
    cavity : Volume
        The fraction of each voxel that is lung, after that registration.
    gas : Volume
        The `gas_fraction`, on the same voxels.
    match : EdgeMatch, optional
        What `fit_edges` found, if the registration is its.
    proton, airways : Volume, optional
        The proton image before registration, and the mask of the gas image's airways, each on any grid.

    Returns
    -------
    RegistrationQuality
        The measures.
    """
    cavity = on_grid(cavity, gas.grid, "registered cavity")
    inside, ventilated = cavity.array >= 0.5, gas.array >= 0.5
    tolerance = whole_voxels(_TOLERANCE_MM, gas.grid)
    # Opening leaves out noise and the thinner airways.
    ventilated_lung = opening(ventilated, tolerance)
    gas_edge = ventilated & ~erode(ventilated, tolerance)
    voxels = np.argwhere(inside if inside.any() else ventilated)
    points = cavity.grid.to_patient(voxels[:: 1 + len(voxels) // 2000])
    steps = registration.to_proton(points) - points
    strain = np.linalg.lstsq(points - points.mean(axis=0), steps - steps.mean(axis=0), rcond=1e-6)[0]
    return RegistrationQuality(
        shift_mm=float(np.linalg.norm(steps.mean(axis=0))),
        volume_change_percent=100 * float(np.linalg.det(np.eye(3) + strain) - 1),
        gas_outside_percent=_percent(~dilate(cavity.array >= 0.25, tolerance), ventilated_lung),
        wall_reached_percent=_percent(dilate(gas_edge, tolerance), inside & ~erode(inside, tolerance)),
        landmark_residual_mm=registration.landmark_residual_mm,
        edge_on_wall_percent=match.on_wall_percent if match else None,
        distortion=match.distortion if match else None,
        rind_mm=match.rind_mm if match else None,
        better_mirrored=match.better_mirrored if match else None,
        trachea_match_percent=(
            _trachea_match_percent(registration, proton, airways) if proton and airways else None
        ),
    )
