"""Whether adaptive K-means kept one option (A, B or C), since a change of option can pass for one in VDP."""

import pandas as pd

from parenchyma.errors import unknown_name
from parenchyma.stats.cases import Cases

_WHOLE_LUNG = ("vdp_percent", "automatic_vdp_percent")
_OPTIONS = ("A", "B", "C")
_ADAPTIVE = "methods.adaptive_kmeans.vdp_percent"
_PARTIAL_VOLUME = "methods.partial_volume.vdp_percent"


def follows_option(cases: Cases, measure: str) -> bool:
    """Say whether a column depends on the option (A, B or C) that adaptive K-means chose for each scan.

    Parameters
    ----------
    cases : Cases
        The cases in use.
    measure : str
        The name of a column of numbers.

    Returns
    -------
    bool
        False also if the table does not record the options.
    """
    if not cases.levels("option"):
        return False
    if measure in (_ADAPTIVE, "vdp_without_vessel_exclusion_percent"):
        return True
    headline = measure in _WHOLE_LUNG or measure.startswith(("regions.", "defect_"))
    return headline and cases.levels("method") in ([], ["adaptive_kmeans"])


def switching_subjects(cases: Cases, measure: str) -> list[str]:
    """Find the subjects whose scans were not all clustered under one option of adaptive K-means.

    Parameters
    ----------
    cases : Cases
        The cases in use.
    measure : str
        The name of a column of numbers.

    Returns
    -------
    list of str
        Their names; none if `measure` does not depend on the option.
    """
    if not follows_option(cases, measure):
        return []
    options = cases.text("option").replace("", pd.NA).groupby(cases.subjects).nunique()
    return list(options.index[options > 1])


def fixed_option_columns(cases: Cases, measure: str, fixed_option: str | None) -> dict[str, str]:
    """Find the columns that give the whole lung's VDP with no change of K-means option.

    Parameters
    ----------
    cases : Cases
        The cases in use.
    measure : str
        The name of a column of numbers.
    fixed_option : str or None
        "A", "B" or "C": the option of adaptive K-means under which VDP is also analysed if a subject's
        option changed. By default it is the commonest.

    Returns
    -------
    dict
        Those of ``option_<letter>`` and ``partial_volume`` that the table has, by those names; none unless
        `measure` is the whole lung's VDP by adaptive K-means.
    """
    if fixed_option not in (None, *_OPTIONS):
        raise unknown_name("option", str(fixed_option), _OPTIONS)
    if measure not in (*_WHOLE_LUNG, _ADAPTIVE) or not follows_option(cases, measure):
        return {}
    option = fixed_option or max(_OPTIONS, key=cases.text("option").tolist().count)
    columns = {f"option_{option}": f"options.{option}.vdp_percent", "partial_volume": _PARTIAL_VOLUME}
    return {name: column for name, column in columns.items() if column in cases.rows}
