"""A study at every combination of some settings, to show how much its figures depend on them."""

import re
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from parenchyma.batch import DEFAULT_TIMEOUT_S
from parenchyma.batch.study import Study
from parenchyma.errors import InputError, check_type, unknown_name
from parenchyma.io.saving import as_path
from parenchyma.io.study.case import Case
from parenchyma.io.study.case_folder import write_summary_file
from parenchyma.io.study.record import read_record
from parenchyma.io.study.results_table import read_results_table, write_table
from parenchyma.io.study.settings_and_decisions import with_paths_from
from parenchyma.io.study.sheet import read_sheet
from parenchyma.organ import ORGANS, Organ, organ_of
from parenchyma.plots.sensitivity import sensitivity
from parenchyma.plots.style import encode
from parenchyma.stats.cases import Cases

_MOST_COMBINATIONS = 500


@dataclass(frozen=True)
class Sensitivity:
    """A study's results at every combination of some settings.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each case and combination, with the settings in its `grid.<name>` columns.
    figure : Figure
        VDP or LIC against each setting.
    table_path : Path
        Where the table was written.
    """

    table: pd.DataFrame
    figure: Figure
    table_path: Path


def _check_grid(grid: Mapping[str, Sequence[Any]], organs: Sequence[Organ]) -> None:
    check_type("grid", grid, Mapping)
    if not grid:
        raise InputError("The grid is empty. Give a list of values for at least one setting.")
    known = [name for organ in organs for name in organ.setting_names]
    for name, levels in grid.items():
        if name not in known:
            if owner := next((organ.name for organ in ORGANS.values() if name in organ.setting_names), None):
                raise InputError(f"The grid varies {name}, a {owner} setting, but the sheet has no {owner}.")
            raise unknown_name("setting", name, known)
        if isinstance(levels, str) or not isinstance(levels, Sized) or not len(levels):
            raise InputError(f"The grid needs a list of values for {name}; got {levels!r}.")


def _combinations(grid: Mapping[str, Sequence[Any]], organ: Organ) -> list[dict[str, Any]]:
    own = {name: values for name, values in grid.items() if name in organ.setting_names}
    if (count := prod(map(len, own.values()))) > _MOST_COMBINATIONS:
        raise InputError(
            f"The grid has {count:,} combinations, and the limit is {_MOST_COMBINATIONS}. Use fewer values."
        )
    return [dict(zip(own, values, strict=True)) for values in product(*own.values())] if own else []


def _folder_name(combination: Mapping[str, Any]) -> str:
    return re.sub(r"[^\w.=,-]+", "_", ",".join(f"{name}={value}" for name, value in combination.items()))


def run_grid(
    sheet: str | Path,
    out: str | Path,
    grid: Mapping[str, Sequence[Any]],
    *,
    settings: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    progress: bool = True,
) -> Sensitivity:
    """Run a study at every combination of some settings, and write grid.csv and sensitivity.png.

    Each combination is a study of its own under `out/grid`, with the decisions and verdicts saved under
    `out`.

    Parameters
    ----------
    sheet : str or Path
        A CSV, TSV or XLSX study sheet, with a row for each scan.
    out : str or Path
        The study's output folder.
    grid : mapping
        The values to try, by setting, such as ``{"erosion_mm": [0, 3.1]}``. Each organ takes its own
        settings, in up to 500 combinations.
    settings : str or Path, optional
        A YAML or JSON settings file for every case. By default, the one that `out` was last run with.
    jobs : int, optional
        How many cases run at a time. By default, one for each core, as far as memory allows.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then run the cases.
    timeout_s : float, default 900
        The longest that one case may run, in seconds.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    Sensitivity
        Its `table` and `figure`. Rejected cases are in the table, and not in the figure.
    """
    out = as_path(out)
    if not settings and (record := read_record(out.absolute())):
        settings = record.settings
    by_organ: dict[Organ, list[Case]] = {organ: [] for organ in ORGANS.values()}
    without_scan = []
    for row in read_sheet(sheet, settings=settings):
        try:
            by_organ[organ_of(row.case)].append(row.case)
        except InputError:
            without_scan.append(row.case.name)
    organs = [organ for organ, cases in by_organ.items() if cases]
    _check_grid(grid, organs)
    plan = [(organ, values) for organ in organs for values in _combinations(grid, organ)]
    for organ, values in plan:  # a wrong value is refused before anything is run
        by_organ[organ][0].read_settings(organ.name).replace(**values)

    rows = []
    for organ, values in plan:
        names = [case.name for case in by_organ[organ]] + without_scan
        folder = out / "grid" / _folder_name(values)
        study = Study(
            sheet,
            folder,
            settings=settings,
            overrides=with_paths_from(Path(), values),
            only=names,
            decisions_in=out,
            timeout_s=timeout_s,
        )
        study.run(jobs=jobs, scheduler=scheduler, progress=progress)
        labels = {f"grid.{name}": str(values.get(name, "")) for name in grid}
        rows += [{"case": row["case"], **labels, **row} for row in study.rows()]
    table_path = write_table(rows, out / "grid.csv")
    table = read_results_table(table_path)
    figure = sensitivity(table[table["verdict"] != "rejected"], list(grid))
    if Cases(table, len(table)).is_true("simulated").any():
        figure.suptitle("Simulated study")
    write_summary_file(out / "sensitivity.png", encode(figure))
    return Sensitivity(table, figure, table_path)
