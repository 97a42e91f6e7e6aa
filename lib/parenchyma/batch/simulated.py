"""Simulated studies: as a table of results, or as the files that a user's own study would have."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from parenchyma import phantoms
from parenchyma.batch.baselines import find_baselines
from parenchyma.batch.changes import BLANK, change_cells
from parenchyma.batch.rows import failed_row, measured_row
from parenchyma.batch.summary import Summary
from parenchyma.errors import InputError, check_type
from parenchyma.image.volume import EchoSeries
from parenchyma.io.saving import as_path
from parenchyma.io.scans.writing import write_echoes, write_volume
from parenchyma.io.study.case_folder import staging
from parenchyma.io.study.results import result_document
from parenchyma.io.study.results_table import read_results_table, write_table
from parenchyma.lung.change.comparison import compare
from parenchyma.lung.change.visit import Visit
from parenchyma.organ import organ_of
from parenchyma.phantoms.studies import SimulatedCase
from parenchyma.settings import CheckedValues

if TYPE_CHECKING:
    import pandas as pd
_LUNG_VDP_PERCENT = {"healthy": 0, "mild": 10, "severe": 30}
_LIVER_R2STAR_PER_S = {"normal": 40, "moderate": 400, "severe": 750}
_SHEET = "simulated-study.csv"


def _row(case: SimulatedCase, settings: CheckedValues | None, visits: dict[str, Visit]) -> dict[str, Any]:
    """A lung's result is also kept in `visits`, for its comparisons."""
    check_type("cases", case, SimulatedCase)
    methods = organ_of(case).methods
    check_type("settings", settings, methods.Settings | None)
    try:
        result = methods.analyze(**case.images, settings=settings or methods.Settings())
        scores = methods.score_references(result, case.references) if case.references else None
        cells = measured_row(case.name, result_document(result, case=case.name, references=scores))
        if cells.get("vdp_percent") is not None:
            visits[case.name] = Visit.of(result)
    except InputError as error:
        cells = failed_row(case.name, str(error))
    return cells | {"sheet": {"simulated": "true", **case.columns}, "shared_input": ""}


def _with_changes(rows: list[dict[str, Any]], visits: dict[str, Visit]) -> list[dict[str, Any]]:
    named = {row["case"]: row for row in rows}
    sheet = {name: {key: str(cell) for key, cell in named[name]["sheet"].items()} for name in visits}
    baselines, problems = find_baselines(sheet, ())

    def outcome(name: str) -> tuple[dict[str, Any], None]:
        return result_document(compare(visits[baselines[name]], visits[name]), case=name), None

    for name, first in baselines.items():
        named[name].update(change_cells(named[first], named[name], partial(outcome, name)))
    for name, problem in problems.items():
        named[name].update(BLANK | {"change.note": problem})
    return rows


def analyze_simulated(
    cases: Iterable[SimulatedCase], settings: CheckedValues | None = None
) -> "pd.DataFrame":
    """Analyse a simulated study in this process, without notebooks or reports.

    Parameters
    ----------
    cases : iterable of SimulatedCase
        A simulated study, such as `phantoms.treatment_study()`.
    settings : CheckedValues, optional
        The organ's `Settings`, for every case. By default, the default settings.

    Returns
    -------
    pandas.DataFrame
        The table that `run_study` would write for these cases.
    """
    visits: dict[str, Visit] = {}
    rows = Summary().spread(_with_changes([_row(case, settings, visits) for case in cases], visits))
    with TemporaryDirectory() as folder:
        return read_results_table(write_table(rows, Path(folder) / "results.csv"))


def _write_case(case: SimulatedCase, folder: Path) -> dict[str, Any]:
    check_type("cases", case, SimulatedCase)
    (folder / case.name).mkdir(parents=True)
    row: dict[str, Any] = {"case": case.name, "simulated": "true", **case.columns}
    masks = {f"reference_{observer}": mask for observer, mask in case.references.items()}
    for role, image in {**case.images, **masks}.items():
        if isinstance(image, EchoSeries):
            row[role] = f"{case.name}/{role}"
            write_echoes(image, folder / row[role])
        else:
            row[role] = f"{case.name}/{role}.nii.gz"
            write_volume(image, folder / row[role])
    return row


def write_simulated(cases: Iterable[SimulatedCase], folder: str | Path) -> Path:
    """Write a simulated study's images and sheet, for `run_study` or the command line.

    Parameters
    ----------
    cases : iterable of SimulatedCase
        A simulated study, such as `phantoms.treatment_study()`.
    folder : str or Path
        A new or empty folder.

    Returns
    -------
    Path
        The study sheet.
    """
    folder = as_path(folder)
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} holds other files. Choose an empty folder for the simulated scans.")
    return write_table([_write_case(case, folder) for case in cases], folder / _SHEET)


def _demo_cases() -> Iterator[SimulatedCase]:
    for seed, (group, vdp_percent) in enumerate(_LUNG_VDP_PERCENT.items(), 1):
        lung = phantoms.simulate_lung(seed, vdp_percent=vdp_percent)
        columns = {"group": group, "simulated_truth": f"VDP {lung.vdp_percent:.1f}%"}
        images = {"gas": lung.gas, "proton": lung.proton, "mask": lung.mask}
        yield SimulatedCase(f"simulated-lung-{group}", "lung", columns, images)
    for seed, (group, r2star_per_s) in enumerate(_LIVER_R2STAR_PER_S.items(), 1):
        liver = phantoms.simulate_liver(seed, r2star_per_s=r2star_per_s)
        columns = {"group": group, "simulated_truth": f"R2* {liver.r2star_per_s:.0f}/s"}
        yield SimulatedCase(
            f"simulated-liver-{group}", "liver", columns, {"echoes": liver.echoes, "roi": liver.roi}
        )


def write_demo_study(folder: str | Path) -> Path:
    """Simulate three lungs and three livers, and write them as a study.

    Parameters
    ----------
    folder : str or Path
        A new folder. If it already holds this study, it is left as it is.

    Returns
    -------
    Path
        The study sheet.
    """
    folder = as_path(folder)
    if not folder.exists():
        with staging(folder) as staged:
            write_simulated(_demo_cases(), staged)
            folder.parent.mkdir(parents=True, exist_ok=True)
            staged.rename(folder)
    if not (folder / _SHEET).exists():
        raise InputError(f"{folder} already exists. Choose a new folder for the simulated scans.")
    return folder / _SHEET
