"""Accuracy of the airway U-Net.

    python -m benchmarks.accuracy_airways [MODEL.onnx]       score the shipped weights, or another model
    python -m benchmarks.accuracy_airways --penalty FOLDER   train with and without the penalty, and compare

Scores are on simulated subjects that no training run sees. The real scans need PARENCHYMA_DATA. `--penalty`
needs the train extra and about ten minutes, and takes up the runs in FOLDER where they stopped.
"""

import argparse
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

import parenchyma as pa
from parenchyma.lung.airways import AirwaySettings, segment_airways
from parenchyma.stats.overlap import dice
from parenchyma.training import (
    LabelledScan,
    TrainingSettings,
    evaluate,
    median_and_iqr,
    simulated_scans,
    train,
)
from parenchyma.training.scans import FIRST_TRAINING_SEED

FIRST_SEED, SUBJECTS = 9000, 45
GEOMETRIES = ("coronal", "axial", "isotropic")
REAL_SCANS = (
    "lung/gas_with_mask/ventilationImage.nii.gz",
    "lung/xenon_and_proton/1001_CPIR_Ventilation",
    "lung/xenon_radial_3d/gas.nii.gz",
    "gas/with_ute/gas.nii.gz",
    "gas/with_ute/gas_128.nii.gz",
    "gas/spiral/gas.nii.gz",
    "gas/diseased/gas.nii.gz",
    "gas/low_resolution/gas.nii.gz",
)
SHORT_RUN = TrainingSettings(
    steps=1200, subjects=200, validation_share=0.05, checkpoint_steps=1200, bfloat16=True
)


def usual_phantoms(**changes: float) -> Iterator[pa.phantoms.GasPhantom]:
    """Adults under the phantom's three default protocols, with VDP 0 to 50 and SNR 10 to 40."""
    for seed in range(FIRST_SEED, FIRST_SEED + SUBJECTS):
        vdp, snr = np.random.default_rng(seed).uniform((0, 10), (50, 40))
        options = {"geometry": GEOMETRIES[seed % 3], "vdp_percent": vdp, "snr": snr}
        yield pa.phantoms.simulate_gas(seed, **options | changes)


def usual_scans() -> list[LabelledScan]:
    return [LabelledScan.from_phantom(scan.options.geometry, scan) for scan in usual_phantoms()]


def best_threshold_dice(scan: pa.phantoms.GasPhantom) -> float:
    """What a threshold reaches when the shading, the airways and its own best level are known."""
    signal, truth = scan.gas.array / scan.bias_field.array * ~scan.airways.array, scan.ventilated.array
    return max(
        dice(signal > level, truth) for level in np.median(signal[truth]) * np.arange(0.35, 0.75, 0.025)
    )


def random_scans(first_seed: int, *, radial: bool) -> list[LabelledScan]:
    return [
        LabelledScan.from_phantom(str(seed), pa.phantoms.random_gas_scan(seed, radial=radial))
        for seed in range(first_seed, first_seed + SUBJECTS)
    ]


def hard_scans() -> list[LabelledScan]:
    """The randomised Cartesian scans: children, VDP to 75, SNR from 5, blur and artefacts."""
    return random_scans(FIRST_SEED + SUBJECTS, radial=False)


def radial_scans() -> list[LabelledScan]:
    """The same range of subjects in undersampled radial scans, with a true resolution as coarse as 24 mm."""
    return random_scans(FIRST_SEED + 2 * SUBJECTS, radial=True)


def print_scores(tables: Mapping[str, pd.DataFrame]) -> None:
    rows = {}
    for name, scores in tables.items():
        summary = median_and_iqr(scores).drop("lung_as_airway_ml")
        rows[name] = {metric: f"{median:.3f} ({iqr:.3f})" for metric, median, iqr in summary.itertuples()}
        rows[name] |= {
            "lung_as_airway_ml, mean": f"{scores['lung_as_airway_ml'].mean():.2f}",
            "worst lung, airway": f"{scores['lung_dice'].min():.2f}, {scores['airway_dice'].min():.2f}",
            "n": str(len(scores)),
        }
    print(f"Simulated: median (IQR)\n{pd.DataFrame(rows).T.to_string()}\n")


def print_real_scans(folder: Path, model: str | None) -> None:
    for name in REAL_SCANS:
        gas = pa.read_volume(folder / name)
        started = time.process_time()
        found = segment_airways(gas, AirwaySettings(airway_model=model))
        seconds, lung, airways = time.process_time() - started, found.ventilated.array, found.airways.array
        print(
            f"Real {name}: ventilated {lung.sum() * gas.grid.voxel_ml:.0f} mL, "
            f"airways {airways.sum() * gas.grid.voxel_ml:.0f} mL, {seconds:.2f} CPU-s"
        )
        if (published := (folder / name).with_name("lungMask.nii.gz")).exists():
            mask = pa.read_volume(published).on(gas.grid).array > 0
            print(
                f"  published mask: {lung[mask].mean():.1%} covered, Dice {dice(lung, mask):.3f}, "
                f"{airways[mask].mean():.2%} called airway"
            )


def score_model(model: str | None) -> None:
    usual = evaluate(usual_scans(), model)
    by_geometry = {f"  {geometry}": usual.loc[[geometry]] for geometry in GEOMETRIES}
    wider = {"hard": evaluate(hard_scans(), model), "radial": evaluate(radial_scans(), model)}
    print_scores({"usual": usual, **by_geometry, **wider})
    best = np.median([best_threshold_dice(scan) for scan in usual_phantoms(snr=1000)])
    print(f"Median lung Dice of the usual set's best threshold, with no noise or shading: {best:.3f}\n")
    if folder := os.environ.get("PARENCHYMA_DATA"):
        print_real_scans(Path(folder), model)


def compare_penalty(folder: Path) -> None:
    """Both runs have the same scans, starting weights and batches. The network's own labels are scored."""
    scans = simulated_scans(
        range(FIRST_TRAINING_SEED, FIRST_TRAINING_SEED + SHORT_RUN.subjects), progress=True
    )
    tests = {"usual": usual_scans(), "hard": hard_scans()}
    tables: dict[str, pd.DataFrame] = {}
    for weight in (0, SHORT_RUN.penalty_weight):
        settings = SHORT_RUN.replace(penalty_weight=weight)
        model = train(folder / f"penalty_{weight:g}", scans, settings=settings, resume=True).model
        tables |= {
            f"{name}, weight {weight:g}": evaluate(unseen, model, cleaned=False)
            for name, unseen in tests.items()
        }
    print_scores(dict(sorted(tables.items())))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", nargs="?")
    parser.add_argument("--penalty", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    if arguments.penalty:
        compare_penalty(arguments.penalty)
    else:
        score_model(arguments.model)
