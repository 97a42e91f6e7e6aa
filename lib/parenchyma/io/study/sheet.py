"""Study sheets: a row a scan. Everything wrong with a sheet is reported at once, by row."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from parenchyma.errors import InputError, unknown_name
from parenchyma.io.saving import as_path
from parenchyma.io.scans.formats import suffix_of
from parenchyma.io.study.case import PATHS, Case
from parenchyma.io.study.record import RECORD
from parenchyma.io.study.table_file import Table, read_cells
from parenchyma.io.study.typed_numbers import parse_setting
from parenchyma.organ import ORGANS, Organ, every_setting, organ_of

DESCRIPTORS = ("subject", "group", "visit", "timepoint", "date")
STUDY_FILES = ("results.csv", "results.xlsx", "index.html", "grid", "grid.csv", "sensitivity.png", RECORD)
_CASE_COLUMNS = tuple(
    name for name in (*Case.names(), "series") if name not in ("overrides", "references", "out", "dataset")
)
_SETTING, _REFERENCE = "settings.", "reference_"
_UNSAFE_NAME = re.compile(
    r'[<>:"/\\|?*\x00-\x1f]|^\.|\.$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE
)
# Other names for an input. They count only where the cell names an image, or something that exists.
_INPUT_WORDS = {
    **dict.fromkeys(("mask", "roi"), r"masks?|rois?|voi|seg\w*|outlines?|contours?|cavity"),
    "proton": r"1h|h1|anat\w*|ute|structural",
    "regions": r"region|lobes?|lobar|segments",
}
_OPTION_NAMES = {
    "echo_times_ms": r"(echo_?times?|tes?)(_in)?(_m?s)?",
    "field_strength_t": r"((magnetic_?)?field(_?strength)?|b0)(_t|_tesla)?|tesla",
    "spacing_mm": r"((voxel|pixel)_?(size|spacing)s?|spacing)(_mm)?",
    "series": r"series_?(number|no|nr|description)",
}
_LONGEST_NAME_BYTES = 120
_MOST_PROBLEMS_SHOWN = 50


@dataclass(frozen=True)
class SheetRow:
    """One checked row of a study sheet.

    Attributes
    ----------
    number : int
        The row's number in the file, counted from 1.
    case : Case
        Its scan, with absolute paths.
    columns : dict of str
        The descriptors, such as `subject`, and the user's own columns, as text.
    """

    number: int
    case: Case
    columns: dict[str, str]


def _snake_case(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.lower())


def _column_name(heading: str) -> str:
    """A known column in its one spelling; a user's own as it was typed."""
    name = _snake_case(heading).replace("time_point", "timepoint")
    known = name in (*_CASE_COLUMNS, *DESCRIPTORS, "labels") or name.startswith((_SETTING, _REFERENCE))
    return name if known else heading


def _as_path(cell: str) -> str:
    return cell.strip('"').replace("\\", "/")


def _overrides(cells: Mapping[str, str], organ: Organ) -> dict[str, Any]:
    overrides = {}
    for column, cell in cells.items():
        name = column.lower().removeprefix(_SETTING)
        if cell and name in overrides:
            raise InputError(f"The setting {name} is given in more than one column. Keep one.")
        if cell and name in organ.setting_names:
            overrides[name] = parse_setting(name, cell)
        elif column.startswith(_SETTING) and name not in every_setting():
            raise unknown_name("setting", name, organ.setting_names)
    return overrides


def _meant(column: str, cell: str, case: Case, folder: Path) -> list[str]:
    """The setting, or the option or input that the row lacks, that a column of the user's own seems to be."""
    name, organ = "_".join(re.findall(r"[^\W_]+", column.lower())), organ_of(case)
    # A one-word setting is too like an everyday word: `methods` is not a misspelt `method`.
    settings = [setting for setting in organ.setting_names if "_" in setting]
    bare = re.sub(r"^(settings?_|\w+\.)", "", _snake_case(column))
    if near := get_close_matches(bare, settings, cutoff=0.85):
        return near
    for option, pattern in _OPTION_NAMES.items():
        given = getattr(case, f"{organ.scan}_series" if option == "series" else option)
        is_lacking = not given and (case.echoes or option in ("spacing_mm", "series"))
        if is_lacking and (re.fullmatch(pattern, name) or get_close_matches(name, [option], 1, 0.9)):
            return [option]
    lacking = [role for role in (*organ.inputs, "settings", "decisions") if not getattr(case, role)]
    near = get_close_matches(name, lacking, cutoff=0.6) or [
        role for role in lacking if re.search(rf"(^|_)({role}|{_INPUT_WORDS.get(role, role)})(_|$)", name)
    ]
    if not near or len(cell.encode("utf-8")) > 254:
        return []
    path = folder / _as_path(cell)
    return near if suffix_of(path) or (re.search(r"\w", cell) and path.exists()) else []


def _check_not_misspelt(columns: Mapping[str, str], case: Case, folder: Path) -> None:
    """A column like `maks` or `erosion_m` would otherwise be carried through, and not used."""
    for column, cell in columns.items():
        is_own = column != "labels" and not column.startswith((_SETTING, _REFERENCE))
        if cell and is_own and (meant := _meant(column, cell, case, folder)):
            raise InputError(
                f"The column {column!r} would not be read. Did you mean {meant[0]!r}? If not, rename it."
            )


def _read_row(number: int, cells: dict[str, str], folder: Path, settings: str | None) -> SheetRow:
    values = {name: cells.get(name, "") for name in _CASE_COLUMNS}
    values |= {role: _as_path(values[role]) for role in PATHS}
    references = {
        column.removeprefix(_REFERENCE): _as_path(cell)
        for column, cell in cells.items()
        # A number is a reader's figure to carry through, not a mask.
        if column.startswith(_REFERENCE) and not re.fullmatch(r"[-+.,\d]*|n/?a", cell, re.IGNORECASE)
    }
    columns = {
        # An unseen kind of space must not make two subjects of one.
        column: " ".join(cell.split()) if column in DESCRIPTORS else cell
        for column, cell in cells.items()
        if column not in (*_CASE_COLUMNS, *(_REFERENCE + reader for reader in references))
    }
    case = Case.from_typed(values | {"references": references, "settings": values["settings"] or settings})
    # A row with no scan fails alone when it is run, as one with a missing file does.
    if any(values[organ.scan] for organ in ORGANS.values()):
        organ = organ_of(case)
        case = case.replace(overrides=_overrides(cells, organ)).relative_to(folder)
        case.read_settings(organ.name)
        overridden = [column for column in columns if column.lower() in case.overrides]
        columns = {
            _SETTING + name.lower() if name in overridden else name: cell for name, cell in columns.items()
        }
        _check_not_misspelt(columns, case, folder)
    return SheetRow(number, case, columns)


def _name_problems(names: Mapping[int, str]) -> Iterator[tuple[int, str]]:
    first_rows: dict[str, int] = {}
    for number, name in names.items():
        folded = unicodedata.normalize("NFC", name).casefold()
        first = first_rows.setdefault(folded, number)
        quoted, is_long = f"The case name {name!r:.130}", len(name.encode("utf-8")) > _LONGEST_NAME_BYTES
        if not name:
            yield number, "The case has no name."
        elif _UNSAFE_NAME.search(name) or is_long or folded in STUDY_FILES:
            yield number, f"{quoted} is not safe as a folder name. Use letters, digits, - and _."
        elif names[first] != name:
            yield number, f"{quoted} differs only in letter case from {names[first]!r} in row {first}."
        elif first != number:
            yield number, f"{quoted} is already used in row {first}."


def _refuse(path: Path, problems: list[tuple[int, str]]) -> InputError:
    rows_by_problem: dict[str, list[str]] = {}
    for number, problem in sorted(problems):
        rows_by_problem.setdefault(problem, []).append(str(number))
    lines = [
        f"  row {', '.join(rows[:20])}{' and more' * (len(rows) > 20)}: {problem}"
        for problem, rows in rows_by_problem.items()
    ]
    return InputError(
        "\n".join([f"Nothing was run. Correct the study sheet {path}:", *lines[:_MOST_PROBLEMS_SHOWN]])
    )


def _with_plain_numbers(table: Table, header: list[str], path: Path) -> Table:
    """The user's own quantities, which results.csv will hold without the delimiter that explains them."""
    known = {*_CASE_COLUMNS, *DESCRIPTORS, *every_setting()}
    own = [n for n, name in enumerate(header) if name.lower() not in known and not name.startswith(_SETTING)]
    try:
        plain = table.with_plain_numbers(own)
    except InputError as error:
        raise InputError(f"Nothing was run. Correct the study sheet {path}: {error}") from None
    return table if table.delimiter in (",", "") else plain


def read_sheet(path: str | Path, *, settings: str | Path | None = None) -> list[SheetRow]:
    """Read and check a study sheet.

    Parameters
    ----------
    path : str or path-like
        A CSV, TSV or XLSX file with a `case` column and a `gas` or `echoes` column. Relative paths in it
        start at its folder.
    settings : str or path-like, optional
        The settings file for the rows that name none.

    Returns
    -------
    list of SheetRow
        In the sheet's order.

    Raises
    ------
    InputError
        With all that is wrong with the sheet, by row.
    """
    path = as_path(path)
    table = read_cells(path)
    headings = table.header
    header = [_column_name(heading) or f"column_{place}" for place, heading in enumerate(headings, 1)]
    if repeated := [name for name, times in Counter(header).items() if times > 1]:
        raise InputError(f"The study sheet {path} has more than one {repeated[0]!r} column. Keep one.")
    # A sheet that trains the cavity network has labels, and needs no gas.
    if not any(organ.scan in header for organ in ORGANS.values()) and "labels" not in header:
        raise InputError(f"The study sheet {path} needs a 'gas' or an 'echoes' column; it has {headings}.")
    table = table.without_summaries([header.index(o.scan) for o in ORGANS.values() if o.scan in header])
    if not table.rows:
        raise InputError(f"The study sheet {path} has a header and no cases. Add a row for each scan.")
    study_settings = str(as_path(settings).absolute()) if settings else None
    blank = [
        header[i]
        for i, heading in enumerate(headings)
        if not heading and not any(row[i] for row in table.rows.values())
    ]
    table = _with_plain_numbers(table, header, path)
    rows, problems, names = [], [], {}
    for number, row in table.rows.items():
        cells = {name: cell for name, cell in zip(header, row, strict=False) if name not in blank}
        names[number] = cells["case"]
        try:
            if any(row[len(header) :]):
                raise InputError("The row has more cells than the header. Quote any cell that holds a comma.")
            rows.append(_read_row(number, cells, path.parent, study_settings))
        except InputError as error:
            problems.append((number, str(error)))
    if problems := problems + list(_name_problems(names)):
        raise _refuse(path, problems)
    return rows
