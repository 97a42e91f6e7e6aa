"""Which scan of a study is each later scan's baseline."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import date
from datetime import time as time_of_day

from parenchyma.errors import InputError

Cells = Mapping[str, str]
_NO_BASELINE = "This subject has no baseline scan."


def _baseline_of_all(scans: Mapping[str, Cells], time: str) -> str:
    # This loads pandas, which a study without repeated scans never needs.
    from parenchyma.stats.schedule import baseline_level

    try:
        return baseline_level(sorted({cells[time] for cells in scans.values()} - {""}), time)
    except InputError:
        raise InputError(f"It is not clear which {time} is the baseline. Name one 'baseline'.") from None


def _earliest(scans: Mapping[str, Cells]) -> str:
    """The earliest date as it was typed. Among the first day's scans, the time of day decides."""
    try:
        days = {cells["date"]: date.fromisoformat(cells["date"][:10]) for cells in scans.values()}
        first = [typed for typed, day in days.items() if day == min(days.values())]
        return (
            first[0]
            if len(first) == 1
            else min(first, key=lambda typed: time_of_day.fromisoformat(typed[11:]))
        )
    except (ValueError, TypeError):  # a time with a zone cannot be compared with one without
        raise InputError(
            "To find the baseline, give each scan a visit, a timepoint or a date such as 2024-02-01. Scans "
            "of one day need a time too, as in 2024-02-01 09:30."
        ) from None


def find_baselines(
    scans: Mapping[str, Cells], rejected: Collection[str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Pair each later scan with its subject's baseline, as the statistics do.

    Time runs along `timepoint` if that varies, else `visit`, else `date`. Where the time points are repeated
    at several visits, each visit has its own baseline. A rejected baseline gives way only to a repeat of it.

    Parameters
    ----------
    scans : mapping
        The sheet's own cells of each lung case, by its name.
    rejected : collection of str
        The cases that were rejected in review.

    Returns
    -------
    baselines : dict of str
        The baseline's name, by the later case.
    problems : dict of str
        Why a later case has none, by its name.
    """
    columns = ("subject", "timepoint", "visit", "date")
    scans = {
        name: {column: unicodedata.normalize("NFC", cells.get(column, "")).strip() for column in columns}
        for name, cells in scans.items()
        if cells.get("subject")
    }
    varying = (c for c in ("timepoint", "visit") if len({cells[c] for cells in scans.values()} - {""}) > 1)
    time = next(varying, "date")
    slots = {(cells["subject"], cells[time], cells["visit"]) for cells in scans.values()}
    by_visit = time == "timepoint" and len(slots) > len({slot[:2] for slot in slots})
    series: dict[tuple[str, str], dict[str, Cells]] = defaultdict(dict)
    for name, cells in scans.items():
        series[cells["subject"], cells["visit"] * by_visit][name] = cells

    baselines: dict[str, str] = {}
    problems: dict[str, str] = {}
    level = ""
    for own in (own for own in series.values() if len(own) > 1):
        try:
            level = _earliest(own) if time == "date" else level or _baseline_of_all(scans, time)
        except InputError as error:
            problems |= dict.fromkeys(own, str(error))
            continue
        firsts = [name for name, cells in own.items() if cells[time] == level]
        usable = [name for name in firsts if name not in rejected] or firsts[:1]
        for name in (name for name in own if name not in firsts):
            if not own[name][time]:
                problems[name] = f"This scan has no {time}."
            elif len(usable) == 1:
                baselines[name] = usable[0]
            elif usable:
                problems[name] = f"There are several baselines: {', '.join(usable)}. Reject all but one."
            else:
                problems[name] = _NO_BASELINE
    return baselines, problems
