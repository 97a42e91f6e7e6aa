"""How a study's figures move with its settings."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from parenchyma.plots.layers import BLUE, GREY, RED
from parenchyma.plots.style import new_figure, tidy

_MEASURES = {"vdp_percent": "VDP (%)", "lic_mg_per_g": "LIC (mg/g)"}


def _panel(ax: Axes, rows: pd.DataFrame, setting: str, others: list[str], measure: str) -> None:
    levels = list(dict.fromkeys(rows[setting]))
    rows = rows.assign(place=rows[setting].map(levels.index))
    for _, line in rows.groupby(["case", *others], sort=False, dropna=False):
        ax.plot(line["place"], line[measure], ".-", color=GREY, alpha=0.45, linewidth=0.8)
    bounds = rows[rows["is_lower_bound"].fillna(False).astype(bool)] if "is_lower_bound" in rows else rows[:0]
    if len(bounds):
        ax.plot(bounds["place"], bounds[measure], "^", color=RED, label="at least")
    # The same cases at every level, so that the median moves only when the figures do.
    exact = rows[~rows["case"].isin([*bounds["case"], *rows.loc[rows[measure].isna(), "case"]])]
    medians = exact.groupby("place")[measure].median()
    label = f"median (n = {exact['case'].nunique()})"
    ax.plot(medians.index, medians, "o-", color=BLUE, linewidth=2.2, label=label)
    ax.set_xticks(range(len(levels)), [str(level) for level in levels], parse_math=False)
    ax.legend(frameon=False, fontsize=8)
    tidy(ax, xlabel=setting, ylabel=_MEASURES[measure])


def sensitivity(table: pd.DataFrame, settings: Sequence[str]) -> Figure:
    """Plot VDP or LIC against each setting that was varied.

    Parameters
    ----------
    table : pandas.DataFrame
        The table of `batch.run_grid`.
    settings : sequence of str
        The names of the settings.

    Returns
    -------
    Figure
        A panel for each setting, with a line for each case and one for their median. Flat means stable.
    """
    figure = new_figure(4.6 * len(settings), 3.6)
    for ax, setting in zip(figure.subplots(1, len(settings), squeeze=False)[0], settings, strict=True):
        rows = table[table[f"grid.{setting}"].notna() & (table[f"grid.{setting}"] != "")]
        rows = rows.assign(**{setting: rows[f"grid.{setting}"]})
        others = [f"grid.{other}" for other in settings if other != setting]
        for measure in _MEASURES:
            if measure in rows and rows[measure].notna().any():
                _panel(ax, rows, setting, others, measure)
    return figure
