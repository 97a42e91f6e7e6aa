"""A study's index page: a sortable row for each case, with those that need a look first."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from parenchyma.io.study import case_folder
from parenchyma.report.page import render

Row = Mapping[str, Any]
WAITING = "Not analysed yet with its present inputs and settings. Run the batch."
DOUBTED_CHANGE = "The comparison is in doubt, and not yet accepted."
_ORDER = ("failed", "doubted", "noted", "ok", "waiting")


def state_of(row: Row) -> str:
    """Say how a case stands, whatever its verdict.

    Parameters
    ----------
    row : Row
        Its row of results.csv.

    Returns
    -------
    str
        "failed", "doubted", "noted", "ok" or "waiting".
    """
    if row["status"] != "ok":
        return "waiting" if row["error"].startswith(WAITING) else "failed"
    return "doubted" if row["needs_review"] else "noted" if row["flags"] else "ok"


def urgency(row: Row) -> tuple[bool, bool, int]:
    """Rank a case for review.

    Parameters
    ----------
    row : Row
        Its row of results.csv.

    Returns
    -------
    tuple
        A sort key. Failures, doubts and notes without a verdict come first, in that order, then those with
        one, then the rest. A comparison that waits for its verdict ranks as a doubt.
    """
    if row.get("change.note") == DOUBTED_CHANGE and row["verdict"] != "rejected":
        return False, False, _ORDER.index("doubted")
    state = state_of(row)
    return state in ("ok", "waiting"), bool(row["verdict"]), _ORDER.index(state)


def tally(rows: Sequence[Row]) -> str:
    """Count a study's cases by what became of them.

    Parameters
    ----------
    rows : sequence of Row
        The rows of results.csv, as `Study.rows` gives them.

    Returns
    -------
    str
        Such as "190 of 200 cases analysed; 10 failed; 12 flagged; 1 rejected".
    """
    states = Counter(map(state_of, rows))
    analysed = len(rows) - states["failed"] - states["waiting"]
    counts = {"failed": states["failed"], "waiting": states["waiting"]}
    counts["flagged"] = states["doubted"] + states["noted"]
    counts |= Counter(row["verdict"] for row in rows if row["verdict"])
    return "; ".join(
        [f"{analysed} of {len(rows)} cases analysed", *(f"{n} {name}" for name, n in counts.items() if n)]
    )


def index_row(row: Row, descriptors: Sequence[str]) -> str:
    """Lay out one case for the index.

    Parameters
    ----------
    row : Row
        Its row of results.csv.
    descriptors : sequence of str
        The columns of the design to show.

    Returns
    -------
    str
        A table row, which links to the case's report and thumbnail.
    """
    return render(
        "study_row.html",
        row=row,
        state=state_of(row),
        descriptors=descriptors,
        folder=quote(row["case"], safe=""),
        figure=next(
            (row[name] for name in ("vdp_percent", "lic_mg_per_g") if row.get(name) is not None), None
        ),
        report=case_folder.REPORT,
        thumbnail=case_folder.THUMBNAIL,
    )


def index_page(rows: Sequence[Row], lines: Sequence[str], descriptors: Sequence[str], *, title: str) -> str:
    """Lay out a study's index.html.

    Parameters
    ----------
    rows : sequence of Row
        The rows of results.csv.
    lines : sequence of str
        Each one's `index_row`, in the order to show.
    descriptors : sequence of str
        The columns of the design to show.
    title : str
        The study's name.

    Returns
    -------
    str
        The page's HTML.
    """
    return render("study.html", title=title, tally=tally(rows), descriptors=descriptors, lines=lines)
