"""Each patient's liver iron over time. A date that can be read in two ways is never guessed."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np
import pandas as pd

from parenchyma.errors import InputError, counted, some, unknown_name
from parenchyma.stats.cases import Cases, Table, as_numbers
from parenchyma.stats.selection import are_bounds, select
from parenchyma.stats.tables import Analysis

DateOrder = Literal["dmy", "mdy", "ymd"]
_UNAMBIGUOUS = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_BY_ORDER = {
    "dmy": ("%d %m %Y", "%d %m %y", "%d %b %y"),
    "mdy": ("%m %d %Y", "%m %d %y", "%b %d %y"),
    "ymd": ("%y %m %d", "%y %b %d"),
}
_TIME_OF_DAY = re.compile(r"[T\s]+(\d{1,2}:\d\d(?::\d\d)?(?:\s*[AaPp][Mm])?).*")
_YEARS = range(1970, 2100)
# Headers round these differently from one scan to the next.
_SAME_FIELD_T, _SAME_ECHO_MS = 0.05, 0.02
_METHOD = "Brackets are each scan's 95% interval, without the calibration's own scatter."
_CHANGE_IS = {
    (False, False): "measured",
    (False, True): "at least",
    (True, False): "at most",
    (True, True): "unknown",
}


def _possible_days(text: str, order: DateOrder | None) -> set[datetime]:
    day = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", _TIME_OF_DAY.sub("", text))
    day = " ".join(re.findall(r"\d+|[^\W\d]+", day))
    forms = [form for name, own in _BY_ORDER.items() if order in (None, name) for form in own]
    readings = set()
    for form in (*_UNAMBIGUOUS, *forms):
        with suppress(ValueError):
            readings.add(datetime.strptime(day, form))
    return {reading for reading in readings if reading.year in _YEARS}


def _parse_dates(texts: pd.Series, *, order: DateOrder | None = None) -> pd.Series:
    """The day of each text, which is indexed by case. `order` settles dates such as 01/02/2024."""
    if order is not None and order not in _BY_ORDER:
        raise unknown_name("date order", order, _BY_ORDER)
    readings = {case: _possible_days(text, order) for case, text in texts.items()}
    if unread := [f"{case} has {texts[case]!r:.40}" for case, found in readings.items() if not found]:
        raise InputError(
            f"These are not dates{f' in the order {order}' * bool(order)}: {some(unread)}. "
            "Write them as year-month-day, as in 2024-02-01."
        )
    if unclear := [f"{case} has {texts[case]!r}" for case, found in readings.items() if len(found) > 1]:
        raise InputError(
            f"These dates can be read in more than one way: {some(unclear)}. "
            "Give date_order as 'dmy', 'mdy' or 'ymd', or write them as in 2024-02-01."
        )
    return pd.Series([found.pop() for found in readings.values()], texts.index, "datetime64[s]")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IronByCase(Analysis):
    """An `Analysis` with a row for each scan's LIC."""

    def rounded(self) -> pd.DataFrame:
        """The table as text for reading, with "at least" before each lower bound."""
        text = super().rounded()
        text.loc[self.table["is_lower_bound"], "lic_mg_per_g"] = "at least " + text["lic_mg_per_g"]
        return text.drop(columns="is_lower_bound")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FollowUp(IronByCase):
    """An `Analysis` with a row for each scan, by subject and date.

    Attributes
    ----------
    model : str
        The model that R2* was fitted with.
    calibration : str
        The calibration that turned R2* into LIC.
    """

    model: str
    calibration: str

    def rounded(self) -> pd.DataFrame:
        """The table as text for reading, with "at least" or "at most" before each bound."""
        text, bounded = super().rounded(), self.table["change_is"].isin(["at least", "at most"])
        text.loc[bounded, "change_mg_per_g"] = text["change_is"] + " " + text["change_mg_per_g"]
        return text.drop(columns="change_is")


def _differ(before: str, after: str, tolerance: float) -> bool:
    try:
        one, other = (np.array(text.split(), float) for text in (before, after))
    except ValueError:
        raise InputError(
            "field_strength_t and echo_times_ms must hold plain numbers with spaces between them, but two "
            f"scans of a subject have {before!r:.40} and {after!r:.40}. Correct or empty those cells."
        ) from None
    return one.shape != other.shape or not np.allclose(one, other, rtol=0, atol=tolerance)


def _protocol_changes(before: pd.Series, after: pd.Series) -> str:
    changes = []
    if _differ(before["field"], after["field"], _SAME_FIELD_T):
        changes.append(f"field strength {before['field'] or 'unknown'} to {after['field'] or 'unknown'} T")
    if _differ(before["echoes"], after["echoes"], _SAME_ECHO_MS):
        changes.append("echo times")
    return "; ".join(changes)


def _since(before: pd.Series, after: pd.Series) -> dict[str, object]:
    """A change to or from a lower bound is itself only a bound, and one between two bounds is unknown."""
    kind = _CHANGE_IS[before["is_lower_bound"], after["is_lower_bound"]]
    change = after["lic_mg_per_g"] - before["lic_mg_per_g"]
    return {
        "days": (after["date"].date() - before["date"].date()).days,
        "change_is": kind,
        "change_mg_per_g": np.nan if kind == "unknown" else change,
        "protocol_change": _protocol_changes(before, after),
    }


def _iron(cases: Cases, prefix: str) -> pd.DataFrame:
    measure = f"{prefix}lic_mg_per_g"
    is_bound = are_bounds(cases, measure)
    scans = pd.DataFrame(
        {"case": cases.rows.index, "is_lower_bound": is_bound, "lic_mg_per_g": cases.rows[measure]}
    )
    for end in ("low", "high"):
        column = f"{prefix}lic_{end}_mg_per_g"
        scans[f"lic_mg_per_g_{end}"] = (
            as_numbers(cases, column).mask(is_bound) if column in cases.rows else np.nan
        )
    return scans.assign(grade=cases.text(f"{prefix}grade"))


def _scans(cases: Cases, prefix: str, date_order: DateOrder | None) -> pd.DataFrame:
    dates = _parse_dates(cases.rows["date"], order=date_order)
    clock = pd.to_datetime(
        cases.rows["date"].str.extract(_TIME_OF_DAY.pattern, expand=False), format="mixed", errors="coerce"
    )
    dates += (clock - clock.dt.normalize()).fillna(pd.Timedelta(0))
    scans = pd.DataFrame({"subject": cases.subjects, "date": dates}).join(_iron(cases, prefix))
    return scans.assign(field=cases.text("field_strength_t"), echoes=cases.text("echo_times_ms"))


def iron_by_case(table: Table, *, model: str | None = None) -> IronByCase:
    """List each scan's LIC. It needs no subject, date or reader.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    model : str, optional
        Take this model's LIC from every case, such as "offset"; by default, the reported LIC.

    Returns
    -------
    IronByCase
        LIC in mg/g dry weight with its interval and grade, and whether it is only a lower bound.
    """
    prefix = f"models.{model}." if model else ""
    cases = select(table, [f"{prefix}lic_mg_per_g"], keep_bounds=True).needing(1, "A list of LIC")
    rows = _iron(cases, prefix).reset_index(drop=True)
    return IronByCase(
        title="LIC of each scan" + f", {model} model" * bool(model), table=rows, cases=cases, method=_METHOD
    )


def follow_up(table: Table, *, model: str | None = None, date_order: DateOrder | None = None) -> FollowUp:
    """List each subject's LIC by date, with the change since their previous scan.

    Cases reported under different models or calibrations are refused. A change to or from a lower bound is
    itself only a bound, and one between two bounds is unknown.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    model : str, optional
        Take this model's LIC from every case, such as "offset"; by default, the reported LIC.
    date_order : str, optional
        "dmy", "mdy" or "ymd". Without it, a date such as 01/02/2024 is refused.

    Returns
    -------
    FollowUp
        LIC in mg/g dry weight with its interval and grade, the days and the change since the previous scan,
        and any change of field strength or echo times.
    """
    prefix = f"models.{model}." if model else ""
    cases = select(table, [f"{prefix}lic_mg_per_g"], ["subject", "date"], keep_bounds=True)
    scans, rows = _scans(cases.needing(1, "A follow-up"), prefix, date_order), []
    for _, own in scans.groupby("subject", sort=False):
        before = None
        for _, scan in own.sort_values("date", kind="stable").iterrows():
            since = {"change_is": "", "protocol_change": ""} if before is None else _since(before, scan)
            rows.append({**scan, "date": scan["date"].date().isoformat(), **since})
            before = scan
    columns = [*scans.columns[:-2], "days", "change_is", "change_mg_per_g", "protocol_change"]
    found = pd.DataFrame(rows, columns=columns).astype({"days": "Int64"})
    if (bounds := found["case"][found["is_lower_bound"]]).size:
        cases = cases.noting(f"LIC is only a lower bound in {counted(len(bounds), 'case')} ({some(bounds)}).")
    if (changed := found["case"][found["protocol_change"] != ""]).size:
        cases = cases.noting(
            f"The field strength or the echo times changed before {counted(len(changed), 'case')} "
            f"({some(changed)}). Part of the change in LIC there may come from that."
        )
    model = model or next(iter(cases.levels("model")), "unstated")
    calibration = next(iter(cases.levels(f"{prefix}calibration")), "unstated")
    return FollowUp(
        title=f"LIC by date ({model} model, {calibration} calibration)",
        table=found,
        cases=cases,
        method=_METHOD,
        model=model,
        calibration=calibration,
    )
