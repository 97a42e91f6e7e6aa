"""What each command does. Each imports what it needs when it runs, so that --help answers at once."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from parenchyma.errors import InputError
from parenchyma.io.study.typed_numbers import parse_setting

if TYPE_CHECKING:
    from parenchyma.batch.study import Study


def _pairs(items: Sequence[str], flag: str) -> dict[str, str]:
    if malformed := [item for item in items if "=" not in item]:
        raise InputError(f"{flag} takes NAME=VALUE; got {malformed[0]!r}.")
    return {name.strip(): value.strip() for name, _, value in (item.partition("=") for item in items)}


def _settings(items: Sequence[str]) -> dict[str, Any]:
    return {name: parse_setting(name, text) for name, text in _pairs(items, "--set").items()}


def case(*, overrides: Sequence[str], timeout_s: float, **flags: Any) -> int:
    """Run `parenchyma lung` or `parenchyma liver`, and print the result and its flags.

    Parameters
    ----------
    overrides : sequence of str
        Settings, each typed as NAME=VALUE.
    timeout_s : float
        The longest that one case may run, in seconds.
    **flags
        The fields of a `Case`, as they were typed.

    Returns
    -------
    int
        The exit status: 2 if the input was refused, and 1 if the case failed otherwise.
    """
    from parenchyma.batch.kernel_pool import start_kernel_early

    start_kernel_early()
    from parenchyma.batch.jobs import run_case
    from parenchyma.io.study.case import Case

    values = {name: " ".join(value) if isinstance(value, list) else value for name, value in flags.items()}
    values["overrides"] = _settings(overrides)
    if failure := run_case(Case.from_typed(values), timeout_s=timeout_s):
        print(f"parenchyma: {failure.cause}", file=sys.stderr)
        return 2 if failure.refused else 1
    return _print_result(Path(flags["out"]).expanduser())


def compare(*, before: str, after: str, out: str, least_change: float | None) -> int:
    """Run `parenchyma compare`, and print the result and its flags.

    Parameters
    ----------
    before, after : str
        The output folders of one subject's earlier and later lung scans.
    out : str
        The folder to write to.
    least_change : float or None
        As for `lung.compare`.

    Returns
    -------
    int
        The exit status.
    """
    import parenchyma as pa

    first, second, folder = (Path(path).expanduser().resolve() for path in (before, after, out))
    comparison = pa.lung.compare(pa.io.read_visit(first), pa.io.read_visit(second), least_change=least_change)
    names = [(path if path.is_dir() else path.parent).name for path in (first, second)]
    pa.write_result(comparison, folder, case=" to ".join(names))
    return _print_result(Path(out).expanduser())


def _print_result(folder: Path) -> int:
    from parenchyma.io.study.case_folder import REPORT
    from parenchyma.io.study.results import read_result

    result = read_result(folder)
    print(f"{result['case']}: {result['headline']}")
    for name, message in result["flag_messages"].items():
        print(f"Flag {name}: {message}")
    print(f"Report: {folder / REPORT}")
    return 0


def _summarise(study: "Study") -> int:
    rows = study.rows()
    failed = [row for row in rows if row["status"] != "ok" and row["verdict"] != "rejected"]
    for row in failed:
        print(f"{row['case']} failed: {row['error']}", file=sys.stderr)
    for row in rows:
        if row.get("change.note") and row["verdict"] != "rejected":
            print(f"{row['case']} has no change from baseline in the table. {row['change.note']}")
    unchanged = len(rows) - len(study.ran)
    print(study.tally + (f" ({unchanged} already up to date)." if unchanged else "."))
    for name in study.held_open:
        print(f"{name} is open in another program and is now out of date. Close it and run this again.")
    if study.settings:
        print(f"Settings: {study.settings}")
    print(f"Table:  {study.table_path}\nReport: {study.index_path}")
    return 1 if failed else 0


def batch(*, sheet: str, out: str, grid: Sequence[str], **arguments: Any) -> int:
    """Run `parenchyma batch`, and print the failures and the totals.

    Parameters
    ----------
    sheet : str
        A CSV, TSV or XLSX study sheet, with a row for each scan.
    out : str
        The study's output folder.
    grid : sequence of str
        Settings to vary, each typed as NAME=A,B,C.
    **arguments
        Passed to `run_study` or `run_grid`.

    Returns
    -------
    int
        The exit status: 1 if any case failed.
    """
    from parenchyma import batch

    if not grid:
        return _summarise(batch.run_study(sheet, out, **arguments))
    values = {
        name: [parse_setting(name, level.strip()) for level in text.split(",")]
        for name, text in _pairs(grid, "--grid").items()
    }
    swept = batch.run_grid(sheet, out, values, **arguments)
    failed, rejected = (swept.table["status"] != "ok").sum(), (swept.table["verdict"] == "rejected").sum()
    print(f"{len(swept.table)} runs, {failed} failed, {rejected} rejected.\nTable: {swept.table_path}")
    print(f"Plot:  {swept.table_path.with_name('sensitivity.png')}")
    return 1 if failed else 0


def demo(*, out: str) -> int:
    """Run `parenchyma demo`, and print each simulated truth beside its measurement.

    Parameters
    ----------
    out : str
        The study's output folder.

    Returns
    -------
    int
        The exit status: 1 if any case failed.
    """
    from parenchyma import batch

    print("Simulating three lungs and three livers...", flush=True)
    study = batch.run_study(batch.write_demo_study(Path(out) / "scans"), out)
    print(f"\n{'case':26}{'simulated truth':18}measured")
    for row in study.rows():
        print(f"{row['case']:26}{row.get('simulated_truth', ''):18}{row.get('headline', 'failed')}")
    print()
    return _summarise(study)


def train(*, out: str, network: str, sheet: str | None, resume: bool, overrides: Sequence[str]) -> int:
    """Run `parenchyma train`, and print the held-out scores.

    Parameters
    ----------
    out : str
        The folder for the checkpoints and the model.
    network : {"airway", "cavity"}
        Which network to train.
    sheet : str or None
        A sheet of labelled scans to fine-tune on. With None, a new network is trained on simulated ones.
    resume : bool
        Whether to carry on from the folder's last checkpoint.
    overrides : sequence of str
        Settings, each typed as NAME=VALUE.

    Returns
    -------
    int
        The exit status.
    """
    from parenchyma import training

    kind = training.CavityTrainingSettings if network == "cavity" else training.TrainingSettings
    preset = kind.fine_tuning if sheet else kind
    print(training.train(out, sheet, settings=preset(**_settings(overrides)), resume=resume).summary_text())
    return 0
