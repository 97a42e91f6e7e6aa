"""What a study's folder knows of its study: the sheet, the settings and each case, as they were last run."""

import os
import posixpath
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from parenchyma.errors import InputError
from parenchyma.io.saving import file_digest, json_bytes, write_atomically
from parenchyma.io.study.case import PATHS
from parenchyma.io.study.case_folder import DECISIONS, NOTEBOOK, RESULT, STAGING_PREFIX
from parenchyma.io.study.documents import FORMAT_VERSIONS, check_version
from parenchyma.io.study.results_table import read_results_table
from parenchyma.organ import convert_paths

RECORD = "parenchyma-study.json"


class RecordedCase(msgspec.Struct, omit_defaults=True):
    """One case of a study.

    Attributes
    ----------
    case : dict
        The fields of its `Case`. Its settings are among the `overrides`, with the values that the run read.
    columns : dict of str
        The sheet's descriptors and the user's own columns.
    inputs : dict of str
        The hash of each input's files, by role.
    fingerprint : str or None
        The hash of all that its result depends on.
    result : str or None
        The hash of its result.json, once it has run.
    error : str or None
        Why it failed, if it did.
    renamed_to : str or None
        Its next name, noted before its folder is moved, so that a kill cannot part the two.
    """

    case: dict[str, Any]
    columns: dict[str, str] = {}
    inputs: dict[str, str] = {}
    fingerprint: str | None = None
    result: str | None = None
    error: str | None = None
    renamed_to: str | None = None


class Record(msgspec.Struct):
    """A study.

    Attributes
    ----------
    folder : str
        Where its output folder was, so that its files can be found after a move.
    sheet, settings, decisions_in : str or None
        The paths that `Study` was given. Format version 1 did not record the sheet.
    overrides : dict
        Settings that win over the file's and the sheet's.
    software : dict of str
        What made its results.
    cases : dict of RecordedCase
        By name, in the sheet's order.
    """

    folder: str
    sheet: str | None = None
    settings: str | None = None
    decisions_in: str | None = None
    overrides: dict[str, Any] = {}
    software: dict[str, str] = {}
    cases: dict[str, RecordedCase] = {}


def write_record(record: Record) -> None:
    """Save a study's record in its folder. The caller holds the study's lock.

    Parameters
    ----------
    record : Record
        The study.
    """
    document = {"format_version": FORMAT_VERSIONS["study"], **msgspec.structs.asdict(record)}
    write_atomically(Path(record.folder) / RECORD, json_bytes(document))


def _from_version_1(out: Path) -> Record | None:
    """Version 1 had no record, but its table lists the cases, and each executed notebook has their paths."""
    try:
        table = read_results_table(out, as_text=True)
    except InputError:
        return None
    names, record = list(table.columns), Record(str(out))
    if names[:6] != ["case", "status", "error", "verdict", "note", "flags"]:
        return None
    between = names[6 : names.index("organ") if "organ" in names else None]
    own = [name for name in between if name not in ("needs_review", "shared_input")]
    for row in table.to_dict("records"):
        folder, case = out / row["case"], {"case": row["case"]}
        with suppress(OSError, msgspec.DecodeError, KeyError):
            notebook = msgspec.json.decode((folder / NOTEBOOK).read_bytes())
            case = notebook["metadata"]["papermill"]["parameters"]
            home = case.pop("out").replace("\\", "/").rpartition(f"/{STAGING_PREFIX}")[0]
            record.folder = home.removesuffix(f"/{row['case']}")
            if case.get("decisions", "").replace("\\", "/") == f"{record.folder}/{row['case']}/{DECISIONS}":
                del case["decisions"]
        has_result = row["status"] == "ok" and (folder / RESULT).is_file()
        record.cases[row["case"]] = RecordedCase(
            case,
            {name.removeprefix("sheet."): row[name] for name in own},
            result=file_digest(folder / RESULT) if has_result else None,
            error=row["error"] or None,
        )
    settings = {recorded.case.get("settings") for recorded in record.cases.values() if recorded.result}
    record.settings = settings.pop() if len(settings) == 1 else None
    return record


def _follow_move(record: Record, out: Path) -> None:
    """A file is taken to have moved with the folder, if it is there."""
    before = record.folder.replace("\\", "/")

    def moved(path: Any) -> Any:
        there = path and os.path.normpath(out / posixpath.relpath(str(path).replace("\\", "/"), before))
        return there if there and Path(there).exists() else path and str(path)

    record.folder = str(out)
    record.sheet, record.settings, record.decisions_in = map(
        moved, (record.sheet, record.settings, record.decisions_in)
    )
    for case in (recorded.case for recorded in record.cases.values()):
        case |= {role: moved(case[role]) for role in PATHS if role in case}
        if "references" in case:
            case["references"] = {reader: moved(path) for reader, path in case["references"].items()}
        if "overrides" in case:
            case["overrides"] = convert_paths(case["overrides"], moved)


def read_record(out: Path) -> Record | None:
    """Read what a folder knows of its study. Nothing is written.

    Parameters
    ----------
    out : Path
        The study's output folder, as an absolute path.

    Returns
    -------
    Record or None
        None if the folder holds no study.
    """
    record: Record | None
    if (out / RECORD).is_file():
        try:
            document = msgspec.json.decode((out / RECORD).read_bytes(), type=dict)
            check_version(document, out / RECORD, "study")
            record = msgspec.convert(document, Record)
        except msgspec.DecodeError as error:
            raise InputError(
                f"{out / RECORD} is damaged ({error}). Delete it, and run the sheet with its settings."
            ) from None
    else:
        record = _from_version_1(out)
    if record is None:
        return None
    if record.folder != str(out):
        _follow_move(record, out)
    moved = {}
    for name, recorded in record.cases.items():
        if recorded.renamed_to and not (out / name).exists():
            moved[name] = recorded.case["case"] = recorded.renamed_to
        recorded.renamed_to = None
    record.cases = {
        moved.get(name, name): recorded
        for name, recorded in record.cases.items()
        if name not in moved.values()
    }
    return record
