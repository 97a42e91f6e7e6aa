"""Accuracy of the lung cavity and the registration, and of VDP when no mask is given.

    python -m benchmarks.accuracy_lung_cavity

The real scans need PARENCHYMA_DATA.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

import parenchyma as pa
from benchmarks.accuracy_lung import GEOMETRIES, Case, designs, real_chest
from parenchyma.image.resampling import block_mean
from parenchyma.lung.result import LungResult
from parenchyma.lung.settings import Method
from parenchyma.phantoms.lung.simulation import LungPhantom
from parenchyma.stats.overlap import dice
from parenchyma.training import evaluate, median_and_iqr, simulated_scans

FIRST_SEED = 24000
METHODS: tuple[Method, ...] = ("adaptive_kmeans", "partial_volume")
LARGEST_SHIFT_MM = 12


def cavity_designs(first_seed: int) -> list[tuple[int, str, float, float]]:
    """Those with a given mask, and then a VDP of 60% in each geometry."""
    usual = list(designs(first_seed))
    return usual + [(seed, name, 60, 20) for seed, name in enumerate(GEOMETRIES, first_seed + len(usual))]


def displaced_phantoms() -> Iterator[Case]:
    for seed, geometry, vdp_percent, snr in cavity_designs(FIRST_SEED):
        shift_mm = LARGEST_SHIFT_MM * (seed % 4) / 3
        scan = pa.phantoms.simulate_lung(
            seed, geometry=geometry, vdp_percent=vdp_percent, snr=snr, misregistration_mm=shift_mm
        )
        yield Case(scan.gas, scan.proton, scan.mask, scan.defects)


def displaced_real_chests(folder: Path) -> Iterator[Case]:
    for design in cavity_designs(FIRST_SEED + 100)[3:]:
        case, heading = real_chest(folder, *design), np.random.default_rng(design[0]).standard_normal(3)
        shift_mm = LARGEST_SHIFT_MM * (design[0] % 4) / 3 * heading / np.linalg.norm(heading)
        moved = ndimage.shift(case.proton.array, shift_mm / case.proton.spacing_mm, order=1, mode="nearest")
        yield replace(case, proton=case.proton.with_array(moved))


def readings(result: LungResult) -> np.ndarray:
    return np.array([result.methods[name].vdp_percent for name in METHODS])


def report_without_mask(title: str, cases: Iterable[Case]) -> None:
    overlaps, differences, flagged = [], [], 0
    for case in cases:
        found = pa.lung.analyze(case.gas, case.proton)
        overlaps.append(dice(found.lungs.array > 0, case.mask.array))
        differences.append(readings(found) - readings(case.analyze()))
        flagged += bool(found.anatomy.flags)
    print(f"\n{title} ({len(overlaps)} scans, {flagged} flagged poor_registration)")
    print(f"cavity Dice: mean {np.mean(overlaps):.3f}, worst {min(overlaps):.3f}")
    for name, errors in zip(METHODS, np.transpose(differences), strict=True):
        mean, worst = np.abs(errors).mean(), np.abs(errors).max()
        print(f"{name} against the given mask: mean {mean:.2f}, bias {errors.mean():+.2f}, worst {worst:.2f}")


def scores(scan: LungPhantom, **choices: str) -> tuple[float, float]:
    """The cavity's Dice, and the mean distance in mm by which the true landmarks are missed."""
    pairs = np.stack([scan.gas_landmarks_mm, scan.proton_landmarks_mm], axis=1)
    landmarks = pairs.tolist() if choices.get("registration") == "landmarks" else ()
    settings = pa.lung.AnatomySettings().replace(**choices)
    found = pa.lung.find_anatomy(
        scan.gas, scan.proton, None, settings, landmarks=landmarks, airways=scan.airways
    )
    assert found.registration is not None
    misses = np.linalg.norm(found.registration.to_proton(pairs[:, 0]) - pairs[:, 1], axis=1)
    return dice(found.lungs.array > 0, scan.mask.array), float(misses.mean())


def report_choices() -> None:
    scans = [
        pa.phantoms.simulate_lung(
            seed,
            geometry=GEOMETRIES[seed % 3],
            vdp_percent=vdp,
            misregistration_mm=8,
            proton_inflation=fuller,
        )
        for seed, (vdp, fuller) in enumerate(
            [(5, 0.2), (45, 0.1), (25, -0.2), (10, -0.1), (35, 0.2), (20, 0.1)], start=FIRST_SEED + 200
        )
    ]
    print(f"\nSix phantoms, moved 8 mm and 10 to 20% more or less inflated\n{'':32}Dice  landmark error (mm)")
    choices = [("registration", name) for name in ("none", "landmarks", "affine", "deformable")]
    for setting, name in [*choices, ("cavity_method", "region_growing"), ("cavity_method", "spatial_fcm")]:
        overlap, miss_mm = np.mean([scores(scan, **{setting: name}) for scan in scans], axis=0)
        print(f"{setting + '=' + name:30}{overlap:6.3f}{miss_mm:8.1f}")


def four_slices_averaged(volume: pa.Volume, axes: str) -> pa.Volume:
    values = volume.reoriented(axes).array
    values = block_mean(values, (4, 1, 1))
    return pa.Volume(values, pa.Grid.from_axes(values.shape, volume.spacing_mm * (4, 1, 1), axes))


def report_real_protons() -> None:
    print(
        "\nReal proton scans alone: Dice with the published mask (native, 4 coronal slices, 4 axial slices)"
    )
    for name in ("lung_proton_0004", "lung_proton_0011"):
        scan = pa.io.load_dataset(name)
        assert scan.proton is not None and scan.mask is not None
        pairs = [(scan.proton, scan.mask.with_array(scan.mask.array > 0))]
        pairs += [
            (four_slices_averaged(scan.proton, axes), four_slices_averaged(pairs[0][1], axes))
            for axes in ("PIL", "SPL")
        ]
        for method in ("automatic", "region_growing"):
            settings = pa.lung.CavitySettings().replace(cavity_method=method)
            overlaps = [
                dice(pa.lung.find_cavity(proton, settings).mask.array, mask.array >= 0.5)
                for proton, mask in pairs
            ]
            print(f"{name} {method:16}", *(f"{overlap:.3f}" for overlap in overlaps))


def report_real_pairs(ute: Path) -> None:
    scan = pa.io.load_dataset("lung_xenon_and_proton")
    assert scan.gas is not None
    pairs = {"xenon and proton": (scan.gas, scan.proton)}
    for size, end in ((64, ""), (128, "_128")):
        gas, proton = (pa.read_volume(ute / f"{name}{end}.nii.gz") for name in ("gas", "proton"))
        pairs[f"ultrashort echo, {size}"] = gas, proton
    print("\nReal pairs")
    for title, pair in pairs.items():
        result = pa.lung.analyze(*pair)
        for method in ("automatic", "region_growing", "spatial_fcm"):
            result = pa.lung.reanalyze(result, result.settings.replace(cavity_method=method))
            vdps = ", ".join(f"{name} {vdp:.1f}" for name, vdp in zip(METHODS, readings(result), strict=True))
            flags = [flag.name for flag in result.flags]
            print(f"{title}, {method}: {result.lung_volume_ml:.0f} mL; {vdps}; flags {flags}")


def report_random_torsos() -> None:
    scores = evaluate(simulated_scans(range(40), network="cavity"))
    print(f"\n40 unseen scans from the network's whole training range\n{median_and_iqr(scores).round(3)}")
    print("tenth percentile", scores.quantile(0.1).round(3).to_dict())


def main() -> None:
    report_without_mask("Phantoms, displaced by 0 to 12 mm", displaced_phantoms())
    report_choices()
    report_random_torsos()
    if data := os.environ.get("PARENCHYMA_DATA"):
        chests = displaced_real_chests(Path(data) / "lung" / "proton_with_masks")
        report_without_mask("Simulated gas in real chests, displaced by 0 to 12 mm", chests)
        report_real_protons()
        report_real_pairs(Path(data) / "gas" / "with_ute")


if __name__ == "__main__":
    main()
