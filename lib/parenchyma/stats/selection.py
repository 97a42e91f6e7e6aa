"""Choosing the cases and columns for a statistic, and refusing figures that cannot be compared."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from parenchyma.errors import InputError, as_list, check_type, some
from parenchyma.stats.cases import (
    OTHER,
    UNUSABLE,
    Cases,
    Columns,
    NotEnoughData,
    Table,
    as_numbers,
    as_text,
    usable,
)

_DEFECT_CHANGE = r"(change\.regions\.\w+\.)?(resolved|new|persistent)_percent"
# Columns that mean something else under another method, model or calibration.
_DEPENDS_ON = {
    _DEFECT_CHANGE: ("method",),
    r"(automatic[_.])?vdp_percent|defect_\w+|\w+_defect_ml|ventilated_volume_ml": ("method",),
    r"regions\.\w+\.(vdp|defect)_\w+": ("method",),
    r"(without_vessel_exclusion\.|regions\.\w+\.)?[rt]2star_\w+": ("model",),
    r"regions\.\w+\.(lic|n?iqr)_\w+": ("model", "calibration"),
    r"(without_vessel_exclusion\.)?(lic|n?iqr)_\w+|references\..*\.(lic|niqr)_\w+": ("model", "calibration"),
}
_LIVER_FIGURE = re.compile(r"(.*\.)?([rt]2star|lic|n?iqr)_\w+")
_MODEL_PREFIX = re.compile(r"(models|regions)\.\w+\.")


def are_bounds(cases: Cases, measure: str) -> np.ndarray:
    """Find the cases whose R2*, LIC or spread of LIC is only a lower bound.

    Parameters
    ----------
    cases : Cases
        The cases in use.
    measure : str
        The name of a column of numbers.

    Returns
    -------
    ndarray
        A boolean for each case; all false if `measure` is not one of those figures.
    """
    if not _LIVER_FIGURE.fullmatch(measure):
        return np.zeros(len(cases.rows), bool)
    own = f"{model[0]}is_lower_bound" if (model := _MODEL_PREFIX.match(measure)) else ""
    return cases.is_true(own if own and own in cases.rows else "is_lower_bound")


def _check_spelling(cases: Cases, column: str) -> None:
    spellings: dict[str, str] = {}
    for level in cases.levels(column):
        if (first := spellings.setdefault("".join(level.casefold().split()), level)) != level:
            raise InputError(
                f"The column {column!r} has both {first!r} and {level!r}. Spell them alike if they are the "
                "same, or more differently if they are not."
            )


def _check_comparable(cases: Cases, measure: str) -> None:
    keys = [key for pattern, keys in _DEPENDS_ON.items() if re.fullmatch(pattern, measure) for key in keys]
    if model := re.match(r"(models\.\w+\.)lic_", measure):
        keys.append(f"{model[1]}calibration")
    for key in keys:
        if len(levels := cases.levels(key)) > 1:
            text = cases.text(key)
            mix = "; ".join(f"{level} in {some(text.index[text == level])}" for level in levels)
            instead = "methods.<name>.vdp_percent" if key == "method" else "models.<name>.lic_mg_per_g"
            raise InputError(
                f"{measure} cannot be compared across cases with a different {key}: {mix}. "
                f"Rerun them with the same settings, or use a column such as {instead}."
            )


def _cautions(cases: Cases, measures: Sequence[str]) -> list[str]:
    """What makes the cases less alike, or less certain, without making their figures wrong."""
    varying = [name for name in cases.rows.columns if re.match(r"settings\.|changed_settings", str(name))]
    varying += ["vessels_excluded"] * any("vdp" in measure for measure in measures)
    varying += ["lobes_source"] * (by_lobe := any("_lobe." in measure for measure in measures))
    varying += ["field_strength_t"] * any("r2star" in measure for measure in measures)
    notes = [
        f"The cases differ in {name} ({some(dict.fromkeys(cell or 'default' for cell in text))})."
        for name in varying
        if name in cases.rows and (text := cases.text(name)).nunique() > 1
    ]
    if by_lobe and "estimated" in cases.levels("lobes_source"):
        notes.append(
            "Lobes were estimated from the lungs' shape, so neighbouring lobes' figures are partly mixed."
        )
    if (shared := cases.text("shared_input") != "").any():
        notes.append(f"These cases share an input with another row: {some(shared.index[shared])}.")
    if cases.simulated and not cases.is_true("simulated").all():
        notes.append("Only some of the cases are marked as simulated.")
    return notes


def select(
    table: Table, numbers: Sequence[str] = (), labels: Sequence[str] = (), *, keep_bounds: bool = False
) -> Cases:
    """Keep the usable cases that have a value in each of some columns.

    Cases analysed by different methods, models or calibrations are refused, as are labels that differ only
    in letter case or spacing.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    numbers : list of str, optional
        Columns to read as floats.
    labels : list of str, optional
        Columns to read as text. "subject" is added if the table names subjects.
    keep_bounds : bool, optional
        Whether to keep cases with only a lower bound, which is not a measurement.

    Returns
    -------
    Cases
        The cases, with notes on anything that makes them less alike.
    """
    cases = usable(table)
    for column in (*numbers, *labels):
        check_type("that names a column", column, str)
    if absent := [column for column in (*numbers, *labels) if column not in cases.rows]:
        raise NotEnoughData(f"The table has no column {some(map(repr, absent))}.")
    cases = replace(cases, rows=cases.rows.assign(**{name: as_numbers(cases, name) for name in numbers}))
    for column in numbers:
        if not keep_bounds:
            cases = cases.without(are_bounds(cases, column), "with only a lower bound")
        if re.fullmatch(_DEFECT_CHANGE, column):
            # A study empties these cells itself, but a verdict may have been typed into the table since.
            unusable = [name for reason in UNUSABLE for name in cases.left_out.get(reason, ())]
            cases = cases.without(
                cases.text("change.baseline").isin(unusable), "without a usable baseline scan"
            )
        cases = cases.without(cases.rows[column].isna(), f"without {column}")
    labels = list(dict.fromkeys([*["subject"] * bool(cases.levels("subject")), *labels]))
    cases = replace(cases, rows=cases.rows.assign(**{name: cases.text(name) for name in labels}))
    for column in labels:
        cases = cases.without(cases.rows[column] == "", f"without {column}")
        _check_spelling(cases, column)
    for column in numbers:
        _check_comparable(cases, column)
    if "with only a lower bound" in cases.left_out:
        cases = cases.noting("A lower bound marks heavy iron, so the other cases understate the group.")
    if "subject" not in labels and len(cases.rows):
        cases = cases.noting("The table names no subjects, so each case is taken to be a different person.")
    return cases.noting(*_cautions(cases, numbers))


def where(table: Table, /, **levels: str | Sequence[str]) -> Cases:
    """Narrow a table to some values of its columns, as in ``where(table, timepoint="baseline")``.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    **levels : str or list of str
        For each column, the value or the list of values to keep. They are compared as text.

    Returns
    -------
    Cases
        The usable cases that match. Every statistic takes this in place of a table, and counts the rest.
    """
    cases = usable(table)
    for column, wanted in levels.items():
        names = [as_text(level) for level in np.atleast_1d(np.array(wanted, dtype=object))]
        cases = select(cases, labels=[column])
        if absent := [name for name in names if name not in cases.levels(column)]:
            raise NotEnoughData(
                f"No usable case has the {column} {absent[0]!r}. There are: {some(cases.levels(column))}."
            )
        cases = cases.without(~cases.rows[column].isin(names), f"{OTHER} {column}")
        matches = Cases(cases.unusable, cases.total).text(column).isin(names)
        cases = replace(cases, unusable=cases.unusable.loc[matches])
    return cases


def matching_columns(table: Table, pattern: str) -> dict[str, str]:
    """Find the columns whose names fit a pattern, and that are not empty.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    pattern : str
        A regular expression with one group, for the whole name.

    Returns
    -------
    dict
        The columns, by the text that the group matched.
    """
    cases = usable(table)
    matches = (re.fullmatch(pattern, str(column)) for column in cases.rows.columns)
    return {match[1]: match[0] for match in matches if match and cases.levels(match[0])}


def named_columns(given: Columns, name: str) -> dict[str, str]:
    """Read an argument that lists different columns.

    Parameters
    ----------
    given : dict or list of str
        The columns by the name to show for each, or a list of columns that are shown as they are.
    name : str
        The argument's name, for the message.

    Returns
    -------
    dict
        The columns by the name to show.
    """
    columns = as_list(given.values() if isinstance(given, Mapping) else given, name)
    if len(set(map(str, columns))) < len(columns):
        raise InputError(f"{name} must name different columns, but got {columns}.")
    return dict(given) if isinstance(given, Mapping) else {str(column): column for column in columns}
