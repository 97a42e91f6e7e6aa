"""Reading a lung case's folder as one visit of a comparison."""

from contextlib import suppress
from pathlib import Path

from parenchyma.errors import InputError
from parenchyma.io.saving import as_path
from parenchyma.io.scans.reading import read_volume
from parenchyma.io.study.case_folder import MAP_SUFFIX, RESULT
from parenchyma.io.study.results import read_result
from parenchyma.io.study.reviews import read_history, standing
from parenchyma.lung.change.visit import Visit
from parenchyma.lung.inputs import NO_CAVITY
from parenchyma.lung.lobes import estimate_lobes

_NEEDED = ("lungs", "defects", "bias_corrected")


def read_visit(folder: str | Path, *, verdicts: bool = True) -> Visit:
    """Read a lung result for `lung.compare`. The scans themselves are not needed.

    Parameters
    ----------
    folder : str or path-like
        A case's output folder, or its result.json.
    verdicts : bool, default True
        Whether to honour its review: a rejected case is refused, and an accepted one is no longer in doubt.

    Returns
    -------
    Visit
        Its maps, with any corrections, and how they were made.
    """
    folder = as_path(folder)
    folder = folder.parent if folder.name == RESULT else folder
    if not (folder / RESULT).is_file():
        raise InputError(f"{folder} holds no {RESULT}. Give the output folder of one lung case.")
    result = read_result(folder)
    if result.get("organ") != "lung" or "vdp_percent" not in result:
        raise InputError(f"{folder} does not hold the analysis of a lung scan. Give a lung case's folder.")
    if result["vdp_percent"] is None:
        raise InputError(f"The case in {folder} has no defects to compare. {NO_CAVITY}")
    verdict = standing(read_history(folder), result)[0].get("verdict") if verdicts else None
    if verdict == "rejected":
        raise InputError(f"The case in {folder} was rejected in review. Accept it, or compare another scan.")
    paths = {name: folder / (name + MAP_SUFFIX) for name in (*_NEEDED, "lobes")}
    if missing := [paths[name].name for name in _NEEDED if not paths[name].is_file()]:
        raise InputError(
            f"{folder} lacks {', '.join(missing)}. Copy the whole folder, or run the case again."
        )
    maps = {name: read_volume(path) for name, path in paths.items() if path.is_file()}
    if "lobes_source" not in result:  # made before lobes were estimated
        with suppress(InputError):
            maps["lobes"] = estimate_lobes(maps["lungs"])
    for name in maps.keys() - {"bias_corrected"}:
        maps[name] = maps[name].with_array(maps[name].array.astype("uint8"))
    visit = Visit.from_maps(
        maps,
        stored_grid=maps["lungs"].grid,
        settings=result["settings"],
        flags=() if verdict else tuple(result["flags"]),
        gas_sha256=result["provenance"]["inputs_sha256"]["gas"],
        option=result["option"],
        vessels_excluded=result["vessels_excluded"],
        code_sha256=result["provenance"]["software"]["code_sha256"],
    )
    if abs(visit.vdp_percent - result["vdp_percent"]) > 0.01:
        raise InputError(
            f"The maps in {folder} give a VDP of {visit.vdp_percent:.2f}%, but its {RESULT} says "
            f"{result['vdp_percent']:.2f}%, so one was edited. Run the case again, with edits as decisions."
        )
    return visit
