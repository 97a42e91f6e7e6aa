"""A case's row of results.csv."""

from collections.abc import Mapping, Sequence
from typing import Any

from parenchyma.flags import needs_review
from parenchyma.io.study.results import scalars
from parenchyma.io.study.reviews import Entry, standing

LEADING = ("case", "status", "error", "verdict", "note", "flags", "needs_review", "reviewed_by")


def failed_row(name: str, cause: str) -> dict[str, Any]:
    """Make the row of a case that has no result. It has no figures, and needs review.

    Parameters
    ----------
    name : str
        The case's name in the sheet.
    cause : str
        Why it failed.

    Returns
    -------
    dict
        Its cells by column.
    """
    blank = dict.fromkeys(LEADING, "")
    return blank | {"case": name, "status": "failed", "error": cause, "needs_review": True}


def measured_row(name: str, document: Mapping[str, Any], study_flags: Sequence[str] = ()) -> dict[str, Any]:
    """Make the row of a case that has a result.

    Parameters
    ----------
    name : str
        The case's name in the sheet.
    document : mapping
        The content of its result.json.
    study_flags : sequence of str, default ()
        The names of the flags that the study adds to the result's own.

    Returns
    -------
    dict
        Its cells by column. `needs_review` is true if any of the flags is a doubt.
    """
    flags = [*document["flags"], *study_flags]
    status = {"case": name, "status": "ok", "flags": " ".join(flags), "needs_review": needs_review(flags)}
    return dict.fromkeys(LEADING, "") | scalars(document) | status


def reviewed_row(
    name: str, outcome: Mapping[str, Any] | str, history: Sequence[Entry], shared_input: str
) -> dict[str, Any]:
    """Make the row of a study's case, with the verdict that applies to it.

    Parameters
    ----------
    name : str
        The case's name in the sheet.
    outcome : mapping or str
        The content of its result.json, or why it has no current result.
    history : sequence of Entry
        Its verdicts.
    shared_input : str
        Its message from `shared_inputs`, or "".

    Returns
    -------
    dict
        Its cells by column.
    """
    verdict, is_outdated = standing(history, None if isinstance(outcome, str) else outcome)
    flags = ["input_used_twice"] * bool(shared_input) + ["review_outdated"] * is_outdated
    cells = failed_row(name, outcome) if isinstance(outcome, str) else measured_row(name, outcome, flags)
    return cells | verdict | {"shared_input": shared_input}
