"""The analyses of Saiviroonporn et al. 2015, on the columns of a results table."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from parenchyma.errors import InputError, as_list, unknown_name
from parenchyma.grades import PAPER_GRADE_EDGES_MG_PER_G, iron_grade
from parenchyma.stats.agreement import BlandAltman, bland_altman
from parenchyma.stats.cases import OTHER, Cases, NotEnoughData, Table, as_numbers
from parenchyma.stats.comparisons import MannWhitney, PairedT, mann_whitney, paired_t
from parenchyma.stats.selection import are_bounds, matching_columns, select
from parenchyma.stats.tables import Analysis, Collection, Part, Summary, collect, describe

OVERLOADED = ("mild", "moderate", "severe")
SCHEMES = {
    "op_1d": "OP-1D",
    "op_2d": "OP-2D",
    "op_mix": "OP-MIX",
    "sa_1d": "SA-1D",
    "sa_2d": "SA-2D",
    "sa_mix": "SA-MIX",
    "fixed_1d": "fixed 1D",
    "fixed_2d": "fixed 2D",
    "automatic": "automatic",
    "reported": "as reported",
}
MEASURES = {
    "tsa_liver_percent": "TSA of parenchyma (%)",
    "tsa_vessel_percent": "TSA of vessels (%)",
    "d_tsa_percent": "D_TSA (%)",
    "niqr_percent": "nIQR (%)",
    "lic_mg_per_g": "LIC (mg/g)",
}
_PAPER_PAIRS = (
    ("op_2d", "op_1d"),
    ("op_mix", "op_1d"),
    ("op_mix", "op_2d"),
    ("sa_2d", "sa_1d"),
    ("sa_mix", "op_mix"),
    ("automatic", "op_mix"),
)
_NONE, _READER = "vessels left in", "reader"


def overloaded_livers(table: Table) -> Cases:
    """Grade the usable cases as Saiviroonporn et al. 2015 do, and leave out the normal livers as they do.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.

    Returns
    -------
    Cases
        Those whose `grade` is mild, moderate or severe. A lower bound settles the grade only if it is severe.
    """
    cases = select(table, ["lic_mg_per_g"], keep_bounds=True)
    # The table's own grades may follow a site's limits.
    grades = cases.rows["lic_mg_per_g"].map(lambda lic: iron_grade(lic, PAPER_GRADE_EDGES_MG_PER_G))
    cases = replace(cases, rows=cases.rows.assign(grade=grades))
    cases = cases.without(are_bounds(cases, "lic_mg_per_g") & (grades != "severe"), "of uncertain grade")
    return cases.without(cases.text("grade") == "normal", "with normal iron")


def _by_grade(
    table: Table,
    title: str,
    heading: str,
    statistics: Mapping[str, Callable[[Cases], Part]],
    across: str | None = None,
) -> Collection[Part]:
    cases = overloaded_livers(table)
    grades = {grade: cases.without(cases.text("grade") != grade, f"{OTHER} grade") for grade in OVERLOADED}
    each = {
        (name, grade): partial(statistic, own)
        for name, statistic in statistics.items()
        for grade, own in (grades | {"all": cases}).items()
    }
    return collect(cases, title, (heading, "grade"), each, across=across)


def _reader_prefix(table: Table, reader: str | None) -> str:
    readers = list(matching_columns(table, r"references\.(.+)\.schemes\.reported\.d_tsa_percent"))
    if not readers:
        raise NotEnoughData(
            "The table has no vessel scores. Add a reference_<reader> column of masks to the sheet."
        )
    if reader is not None and reader not in readers:
        raise unknown_name("reader", reader, readers)
    return f"references.{reader or readers[0]}."


def scheme_columns(table: Table, measure: str, reader: str | None = None) -> dict[str, str]:
    """Find the column of one measure under each vessel scheme.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    measure, reader
        As in `schemes_by_grade`.

    Returns
    -------
    dict
        The columns, by the scheme's title. For nIQR and LIC there are also "vessels left in" and "reader".
    """
    if measure not in MEASURES:
        raise unknown_name("measure", measure, MEASURES)
    prefix = _reader_prefix(table, reader)
    scored = matching_columns(table, rf"{re.escape(prefix)}schemes\.(\w+)\.{measure}")
    columns = {title: scored[scheme] for scheme, title in SCHEMES.items() if scheme in scored}
    if "tsa" in measure:
        return columns
    return {_NONE: f"without_vessel_exclusion.{measure}", _READER: prefix + measure} | columns


def schemes_by_grade(
    table: Table, measure: str = "d_tsa_percent", *, reader: str | None = None
) -> Collection[Summary]:
    """Summarise each vessel exclusion scheme by grade of iron overload.

    This follows Saiviroonporn et al. 2015, Tables 1 to 3. Normal livers are left out, as in the paper.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    measure : str, optional
        "d_tsa_percent", "tsa_liver_percent", "tsa_vessel_percent", "niqr_percent" or "lic_mg_per_g".
    reader : str, optional
        The reader whose masks are the reference; by default, the first in the table.

    Returns
    -------
    Collection of Summary
        The measure by (scheme, grade). The grade "all" pools the three.
    """
    columns = scheme_columns(table, measure, reader)
    statistics = {name: partial(describe, column=column) for name, column in columns.items()}
    return _by_grade(table, f"{MEASURES[measure]} by scheme and grade", "scheme", statistics, "grade")


def scheme_tests(
    table: Table,
    measure: str = "d_tsa_percent",
    *,
    reader: str | None = None,
    pairs: Sequence[tuple[str, str]] = _PAPER_PAIRS,
) -> Collection[PairedT]:
    """Compare vessel exclusion schemes by paired t tests over the overloaded livers.

    Saiviroonporn et al. 2015 count scans. Here each patient counts once.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    measure : str, optional
        As in `schemes_by_grade`.
    reader : str, optional
        The reader whose masks are the reference; by default, the first in the table.
    pairs : list of tuple of str, optional
        Pairs out of "op_1d", "op_2d", "op_mix", "sa_1d", "sa_2d", "sa_mix", "fixed_1d", "fixed_2d",
        "automatic" and "reported".

    Returns
    -------
    Collection of PairedT
        The first scheme minus the second, by the titles of both.
    """
    pairs = [tuple(as_list(pair, "Each of pairs")) for pair in as_list(pairs, "pairs")]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(f"Each of pairs must name two schemes, but got {pairs}.")
    if unknown := [scheme for pair in pairs for scheme in pair if scheme not in SCHEMES]:
        raise unknown_name("scheme", unknown[0], SCHEMES)
    cases, columns = overloaded_livers(table), scheme_columns(table, measure, reader)
    column = {scheme: columns.get(title, scheme) for scheme, title in SCHEMES.items()}
    statistics = {(SCHEMES[a], SCHEMES[b]): partial(paired_t, cases, column[a], column[b]) for a, b in pairs}
    return collect(cases, f"{MEASURES[measure]}: paired t tests", ("first", "second"), statistics)


def _with_and_without(test: Callable[..., Part], measure: str) -> dict[str, Callable[[Cases], Part]]:
    return {MEASURES[measure]: partial(test, first=measure, second=f"without_vessel_exclusion.{measure}")}


def exclusion_effect_on_niqr(table: Table) -> Collection[MannWhitney]:
    """Test whether excluding vessels narrows the spread of LIC, as Saiviroonporn et al. 2015 do.

    It needs no reader. Normal livers are left out, and each patient counts once.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.

    Returns
    -------
    Collection of MannWhitney
        Mann-Whitney tests of nIQR in percent, with vessels excluded (first) and left in (second), by
        (measure, grade).
    """
    statistics = _with_and_without(mann_whitney, "niqr_percent")
    return _by_grade(table, "nIQR with vessels excluded (first) and left in (second)", "measure", statistics)


def exclusion_effect_on_lic(table: Table) -> Collection[PairedT]:
    """Test whether excluding vessels moves the median LIC, as Saiviroonporn et al. 2015 do.

    It needs no reader. Normal livers are left out, and each patient counts once.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.

    Returns
    -------
    Collection of PairedT
        Paired t tests of LIC in mg/g dry weight, with vessels excluded (first) and left in (second), by
        (measure, grade).
    """
    statistics = _with_and_without(paired_t, "lic_mg_per_g")
    return _by_grade(table, "LIC with vessels excluded (first) and left in (second)", "measure", statistics)


def niqr_agreement(table: Table, *, reader: str | None = None) -> Collection[BlandAltman]:
    """Compare each scheme's nIQR with the reader's, in the overloaded livers (Saiviroonporn et al. 2015).

    The paper's coefficient of variation is taken as the SD of the differences over the mean.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    reader : str, optional
        The reader whose masks are the reference; by default, the first in the table.

    Returns
    -------
    Collection of BlandAltman
        A `bland_altman` analysis of scheme minus reader in percentage points, by (scheme, grade).
    """
    columns = scheme_columns(table, "niqr_percent", reader)
    reference = columns.pop(_READER)
    statistics = {
        name: partial(bland_altman, first=column, second=reference, label=f"{name} − {_READER}")
        for name, column in columns.items()
    }
    return _by_grade(table, "Agreement in nIQR (points, scheme minus reader)", "scheme", statistics)


def _echo_rows(cases: Cases, prefix: str) -> tuple[Cases, pd.DataFrame]:
    """A row for each echo of each case, whose `rnr_rank` is 1 at the case's largest RNR."""
    cases = select(cases, [f"{prefix}echoes.1.d_tsa_1d_percent"]).needing(1, "D_TSA by echo")
    names = ["echo_time_ms", "rnr", "d_tsa_1d_percent", "d_tsa_2d_percent"]
    echoes = matching_columns(cases, rf"{re.escape(prefix)}echoes\.(\d+)\.echo_time_ms")
    rows = pd.concat(
        pd.DataFrame({name: as_numbers(cases, f"{prefix}echoes.{echo}.{name}") for name in names})
        for echo in echoes
    ).dropna(subset="echo_time_ms")
    rows["echo_time_ms"] = rows["echo_time_ms"].round(1)
    rows["rnr_rank"] = rows["rnr"].groupby(level=0).rank(method="first", ascending=False).to_numpy()
    return cases, rows.assign(grade=cases.text("grade")[rows.index].to_numpy())


def d_tsa_by_echo(table: Table, *, against: str = "echo_time_ms", reader: str | None = None) -> Analysis:
    """Summarise D_TSA at each echo's best threshold (Saiviroonporn et al. 2015, Figures 5 and 6).

    Only overloaded livers with the commonest echoes are used; choose others with ``where(table,
    echo_times_ms=...)``. Unlike in the paper, RNR is ranked within each scan, because its scale differs
    between scans.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    against : str, optional
        "echo_time_ms", or "rnr_rank", which is 1 at a scan's largest RNR.
    reader : str, optional
        The reader whose masks are the reference; by default, the first in the table.

    Returns
    -------
    Analysis
        The mean and SD of D_TSA in percent for 1D and 2D clustering, and the mean RNR, by grade and echo.
    """
    if against not in ("echo_time_ms", "rnr_rank"):
        raise unknown_name("axis", against, ("echo_time_ms", "rnr_rank"))
    cases, rows = _echo_rows(overloaded_livers(table), _reader_prefix(table, reader))
    cases = cases.without(~cases.rows.index.isin(rows.index[rows[against].notna()]), "without an RNR")
    # A curve must be of the same scans all along.
    axes = rows[against].groupby(level=0).agg(frozenset)[cases.needing(1, "D_TSA by echo").rows.index]
    cases = cases.without(axes != Counter(axes).most_common(1)[0][0], "with other echoes than most")
    rows = rows.loc[cases.rows.index]
    rows = pd.concat([*(rows[rows["grade"] == grade] for grade in OVERLOADED), rows.assign(grade="all")])
    figures = {"cases": ("echo_time_ms", "size"), "rnr_mean": ("rnr", "mean")} | {
        f"d_tsa_{kind}_{name}": (f"d_tsa_{kind}_percent", how)
        for kind in ("1d", "2d")
        for name, how in (("mean", "mean"), ("sd", "std"))
    }
    summary = rows.sort_values(against).groupby(["grade", against]).agg(**figures).reset_index()
    order = summary["grade"].map([*OVERLOADED, "all"].index)
    return Analysis(
        title=f"D_TSA (%) against {'echo time' if against == 'echo_time_ms' else 'the rank of RNR'}",
        table=summary.iloc[order.argsort(kind="stable")].reset_index(drop=True),
        cases=cases,
    )
