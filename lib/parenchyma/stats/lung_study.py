"""The analyses of Zha et al. 2016, on the columns of a results table."""

import itertools
import re
from collections.abc import Sequence
from functools import partial
from numbers import Real

import numpy as np

from parenchyma.errors import InputError, as_list, unknown_name
from parenchyma.stats.agreement import BlandAltman, Icc, bland_altman, icc
from parenchyma.stats.cases import OTHER, Columns, NotEnoughData, Table, usable
from parenchyma.stats.correlation import Correlation, Resample, spearman
from parenchyma.stats.mixed import Pairwise, pairwise
from parenchyma.stats.schedule import levels_in_order
from parenchyma.stats.selection import matching_columns, named_columns, select, where
from parenchyma.stats.tables import Collection, Summary, collect, describe

THIRDS = (("apical", "mid", "basal"), ("anterior", "middle", "posterior"))
_LOBES = ("right_upper_lobe", "right_middle_lobe", "right_lower_lobe", "left_upper_lobe", "left_lower_lobe")
_PAPER_METHODS = ("adaptive_kmeans", "hierarchical_kmeans")
_VOLUMES = ("defect", "ventilated")
_HEADLINE = "reported"
_WITH_VESSELS = "vdp_without_vessel_exclusion_percent"
_SPIROMETRY = re.compile(r"fev(?!er)|fvc|fef|^pef", re.IGNORECASE)


def _mask_readers(table: Table) -> dict[str, str]:
    return matching_columns(table, r"references\.((?:(?!\.regions\.).)+)\.vdp_percent")


def _spaced(name: str) -> str:
    return name.replace("_kmeans", " K-means").replace("_", " ")


def _any_readers(table: Table, given: Columns | None) -> dict[str, str]:
    """Each reader's VDP, from their masks or typed into the sheet's `reference_<reader>` column."""
    if given is not None and (readers := named_columns(given, "readers")):
        return readers
    readers = _mask_readers(table)
    typed = matching_columns(table, r"reference_(.+)")
    readers |= {f"{name} (typed)" if name in readers else name: column for name, column in typed.items()}
    return {_spaced(name): column for name, column in readers.items()}


def _method_columns(table: Table) -> dict[str, str]:
    """Each method's VDP. A table without the methods side by side has just its `vdp_percent`."""
    methods = {
        _spaced(name): own for name, own in matching_columns(table, r"methods\.(\w+)\.vdp_percent").items()
    }
    methods = methods or {_HEADLINE: "vdp_percent"}
    return methods | ({"no vessel exclusion": _WITH_VESSELS} if usable(table).levels(_WITH_VESSELS) else {})


def reader_columns(table: Table, readers: Columns | None = None) -> dict[str, str]:
    """Find the columns of human readers' VDP. A table with none raises `NotEnoughData`.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    readers : dict or list of str, optional
        The columns, as a list or by the reader's name; by default, those made from the sheet's
        `reference_<reader>` columns.

    Returns
    -------
    dict
        The columns, by the reader's name.
    """
    if columns := _any_readers(table, readers):
        return columns
    raise NotEnoughData(
        "The table has no reader's VDP. Add a reference_<reader> column of masks or of numbers to the sheet."
    )


def reader_agreement(table: Table, *, readers: Columns | None = None) -> Collection[BlandAltman]:
    """Compare the readers' VDP with each other's and with each method's (Zha et al. 2016, Figure 6).

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    readers : dict or list of str, optional
        Columns that hold human readers' VDP in percent, as a list or by the reader's name; by default,
        those made from the sheet's `reference_<reader>` columns.

    Returns
    -------
    Collection of BlandAltman
        A `bland_altman` analysis of each pair, in percentage points, by (first, second).
    """
    cases = usable(table)
    readers, methods = reader_columns(cases, readers), _method_columns(cases)
    pairs = [(b, a) for a, b in itertools.combinations(readers.items(), 2)]
    pairs += [(method, reader) for reader in readers.items() for method in methods.items()]
    statistics = {
        (a, b): partial(bland_altman, cases, first, second, label=f"{a} − {b}")
        for (a, first), (b, second) in pairs
    }
    return collect(cases, "Agreement in VDP (points, first minus second)", ("first", "second"), statistics)


def reader_iccs(table: Table, *, readers: Columns | None = None) -> Collection[Icc]:
    """Find the intraclass correlation of VDP among the readers, and of the reported VDP with each.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    readers : dict or list of str, optional
        Columns that hold human readers' VDP in percent, as a list or by the reader's name; by default,
        those made from the sheet's `reference_<reader>` columns.

    Returns
    -------
    Collection of Icc
        An `icc` analysis of each set of raters.
    """
    cases = usable(table)
    readers = reader_columns(cases, readers)
    raters = {", ".join(readers): list(readers.values())} if len(readers) > 1 else {}
    raters |= {f"{_HEADLINE}, {name}": ["vdp_percent", column] for name, column in readers.items()}
    statistics = {(name,): partial(icc, cases, columns) for name, columns in raters.items()}
    return collect(cases, "Intraclass correlation of VDP", ("raters",), statistics)


def spirometry_columns(table: Table, spirometry: Sequence[str] | None = None) -> list[str]:
    """Find the columns of spirometry. A table with none raises `NotEnoughData`.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    spirometry : list of str, optional
        The columns; by default, those with FEV, FVC, FEF or PEF in their names.

    Returns
    -------
    list of str
        Their names.
    """
    if spirometry is not None:
        spirometry = [spirometry] if isinstance(spirometry, str) else as_list(spirometry, "spirometry")
    if found := spirometry or [name for name in usable(table).rows.columns if _SPIROMETRY.search(str(name))]:
        return list(found)
    raise NotEnoughData("The table has no column named like FEV1 or FVC. Name one with spirometry=.")


def spirometry_correlations(
    table: Table,
    spirometry: Sequence[str] | None = None,
    *,
    readers: Columns | None = None,
    resample: Resample = "subjects",
) -> Collection[Correlation]:
    """Correlate the reported VDP and each reader's with spirometry (Zha et al. 2016, Table 3).

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    spirometry : list of str, optional
        Columns of numbers; by default, those with FEV, FVC, FEF or PEF in their names.
    readers : dict or list of str, optional
        Columns that hold human readers' VDP in percent, as a list or by the reader's name; by default,
        those made from the sheet's `reference_<reader>` columns.
    resample : str, optional
        "subjects", or "scans" as in the paper; see `spearman`.

    Returns
    -------
    Collection of Correlation
        A `spearman` analysis of each pair, by (spirometry column, whose VDP).
    """
    cases = usable(table)
    statistics = {
        (test, name): partial(spearman, cases, column, test, resample=resample)
        for test in spirometry_columns(cases, spirometry)
        for name, column in {_HEADLINE: "vdp_percent", **_any_readers(cases, readers)}.items()
    }
    return collect(cases, "Spearman's correlation of VDP with spirometry", ("spirometry", "vdp"), statistics)


def _at_each(table: Table, column: str) -> dict[str, Table]:
    levels = levels_in_order(usable(table), column)
    return {level: where(table, **{column: level}) for level in levels} or {"all": table}


def vdp_by_time(
    table: Table, *, readers: Columns | None = None, time: str | None = None
) -> Collection[Summary]:
    """Summarise the reported VDP and each reader's at each visit and time point (Zha et al. 2016, Table 2).

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    readers : dict or list of str, optional
        Columns that hold human readers' VDP in percent, as a list or by the reader's name; by default,
        those made from the sheet's `reference_<reader>` columns.
    time : str, optional
        The column whose levels stand side by side; by default "timepoint", or "visit" in a table without it.

    Returns
    -------
    Collection of Summary
        VDP in percent, by (whose VDP, visit, time). If time is the visit, the time point takes the middle
        place. In a table that lacks that middle column, the group does.
    """
    time = time or ("timepoint" if usable(table).levels("timepoint") else "visit")
    cases, other = select(table, labels=[time]), "timepoint" if time == "visit" else "visit"
    if not cases.levels(other) and cases.levels("group"):
        other = "group"
    statistics = {
        (name, outer, inner): partial(describe, own, column)
        for name, column in {_HEADLINE: "vdp_percent", **_any_readers(cases, readers)}.items()
        for outer, within in _at_each(cases, other).items()
        for inner, own in _at_each(within, time).items()
    }
    return collect(table, "VDP (%) by visit and time point", ("vdp", other, time), statistics, across=time)


def defect_change(table: Table, *, region: str | None = None) -> Collection[Summary]:
    """Summarise resolved, new and persistent defect since baseline, in each group and at each later time.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    region : str, optional
        A side, third or lobe, such as "left" or "right_upper_lobe". By default, the whole lung.

    Returns
    -------
    Collection of Summary
        Percentages of the lung or the region, by (kind of defect, group, visit, time point).
    """
    columns = {
        kind: f"change.regions.{region}.{kind}_percent" if region else f"{kind}_percent"
        for kind in ("resolved", "new", "persistent")
    }
    cases = select(table, list(columns.values()))
    headings = [name for name in ("group", "visit", "timepoint") if cases.levels(name)]
    found = set(zip(*map(cases.text, headings), strict=True))
    statistics = {
        (kind, *levels): partial(describe, where(cases, **dict(zip(headings, levels, strict=True))), column)
        for kind, column in columns.items()
        for levels in itertools.product(*(levels_in_order(cases, name) for name in headings))
        if levels in found or not headings
    }
    title = f"Defects since baseline (% of {region.replace('_', ' ') if region else 'the lung'})"
    return collect(table, title, ("defect", *headings), statistics)


def regional_comparison(
    table: Table, regions: Sequence[Sequence[str]] | None = None, *, reader: str | None = None
) -> Collection[Pairwise]:
    """Compare VDP between regions of the lung at each time point (Zha et al. 2016, Figure 7).

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    regions : list of list of str, optional
        Sets of regions, each compared within itself; by default the thirds from apex to base and from front
        to back, and the five lobes if the table has them.
    reader : str, optional
        The reader whose regional VDP to compare; by default the reported VDP is compared.

    Returns
    -------
    Collection of Pairwise
        A `pairwise` analysis in percentage points, by (time point, the set's names joined by " / ").
    """
    cases, prefix = usable(table), f"references.{reader}." if reader else ""
    if regions is None:
        has_lobes = f"{prefix}regions.{_LOBES[0]}.vdp_percent" in cases.rows
        regions = (*THIRDS, _LOBES) if has_lobes else THIRDS
    statistics = {}
    for names in as_list(regions, "regions"):
        columns = {name: f"{prefix}regions.{name}.vdp_percent" for name in as_list(names, "Each of regions")}
        label = " / ".join(columns)
        for time, own in _at_each(cases, "timepoint").items():
            statistics[time, label] = partial(pairwise, own, columns, label=f"{label} ({time})")
    title = f"Regional differences in VDP (points), {_spaced(reader or _HEADLINE)}"
    return collect(cases, title, ("timepoint", "regions"), statistics)


def mask_readers(table: Table) -> list[str]:
    """List the human readers whose defect masks were scored.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.

    Returns
    -------
    list of str
        Their names as they stand in the table's columns, which is how `reader` arguments take them.
    """
    return list(_mask_readers(table))


def _dice_columns(table: Table, volume: str, methods: Sequence[str] | None = None) -> dict[str, str]:
    """Dice of the "defect" or "ventilated" volume for each pair of readers, and of a method and a reader."""
    cases, columns = usable(table), {}
    for kind in ("readers", "methods"):
        for reader in mask_readers(cases):
            pattern = rf"references\.{re.escape(reader)}\.{kind}\.(.+)\.{volume}_dice"
            for other, column in matching_columns(cases, pattern).items():
                if kind == "readers" or methods is None or other in methods:
                    columns[f"{_spaced(other)} – {_spaced(reader)}"] = column
    if not columns:
        raise NotEnoughData(
            "The table has no Dice scores. Add a reference_<reader> column of masks to the sheet."
        )
    return columns


def dice_summary(table: Table) -> Collection[Summary]:
    """Summarise the overlap of each pair of masks (Zha et al. 2016, Table 4).

    Where neither mask has a defect, Dice is undefined, and the case is left out and counted.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.

    Returns
    -------
    Collection of Summary
        Dice coefficients, by ("defect" or "ventilated", pair of masks).
    """
    cases = usable(table)
    statistics = {
        (volume, pair): partial(describe, cases, column)
        for volume in _VOLUMES
        for pair, column in _dice_columns(cases, volume).items()
    }
    return collect(cases, "Dice coefficients", ("volume", "masks"), statistics, across="volume")


def dice_comparison(
    table: Table,
    *,
    volume: str = "defect",
    methods: Sequence[str] | None = _PAPER_METHODS,
) -> Pairwise:
    """Test whether one pair of masks overlaps better than another (Zha et al. 2016, Table 4).

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    volume : str, optional
        "defect" or "ventilated".
    methods : list of str, optional
        The methods whose masks to set against each reader's; by default the paper's two. None takes all.
        Pairs of readers are always included.

    Returns
    -------
    Pairwise
        The differences in Dice between pairs of masks, from `pairwise`.
    """
    if volume not in _VOLUMES:
        raise unknown_name("volume", str(volume), _VOLUMES)
    if methods is not None and methods is not _PAPER_METHODS:
        methods = [methods] if isinstance(methods, str) else as_list(methods, "methods")
        scored = matching_columns(table, rf"references\..+\.methods\.(.+)\.{volume}_dice")
        if scored and (unknown := [method for method in methods if method not in scored]):
            raise unknown_name("method", str(unknown[0]), scored)
    return pairwise(table, _dice_columns(table, volume, methods), label=f"Dice for the {volume} volume")


def dice_by_vdp(
    table: Table,
    *,
    reader: str | None = None,
    method: str = "adaptive_kmeans",
    edges_percent: Sequence[float] = (2, 4, 6, 8, 10),
) -> Collection[Summary]:
    """Summarise a method's defect Dice against a reader, in bins of that reader's VDP.

    This follows Zha et al. 2016, Figure 8.

    Parameters
    ----------
    table : DataFrame or Cases
        A row for each scan, as in results.csv, or the cases that `where` kept.
    reader : str, optional
        The reader whose masks are the reference; by default, the first in the table.
    method : str, optional
        The method whose defects are scored.
    edges_percent : list of float, optional
        The inner edges of the bins, ascending, in percent. A bin includes its lower edge.

    Returns
    -------
    Collection of Summary
        Dice coefficients, by bin.
    """
    edges = [0, *as_list(edges_percent, "edges_percent"), np.inf]
    if not all(isinstance(edge, Real) for edge in edges) or not (np.diff(edges) > 0).all():
        raise InputError(f"edges_percent must be numbers above 0 that ascend, but got {edges[1:-1]}.")
    _dice_columns(table, "defect")
    reader = reader or mask_readers(table)[0]
    vdp, dice = f"references.{reader}.vdp_percent", f"references.{reader}.methods.{method}.defect_dice"
    cases = select(table, [vdp, dice])
    statistics = {}
    for low, high in itertools.pairwise(edges):
        own = cases.without(~cases.rows[vdp].between(low, high, inclusive="left"), f"{OTHER} bin")
        label = f"{low:g} to {high:g}" if high < np.inf else f"{low:g} or more"
        statistics[label,] = partial(describe, own, dice)
    title = f"Defect Dice of {_spaced(method)} against {_spaced(reader)}, by that reader's VDP"
    return collect(table, title, ("vdp_percent",), statistics)
