"""Which scan is which, from run to run: a second study is refused, and a renamed case is followed."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from parenchyma.errors import InputError, some
from parenchyma.io.saving import unused_name
from parenchyma.io.study.case import IMAGES, Case
from parenchyma.io.study.case_folder import DECISIONS, REVIEW
from parenchyma.io.study.case_inputs import read_case
from parenchyma.io.study.documents import read_document
from parenchyma.io.study.record import Record, RecordedCase, write_record
from parenchyma.io.study.results import read_result
from parenchyma.io.study.reviews import read_history
from parenchyma.organ import ORGANS, organ_named

_SCANS = tuple(organ.scan for organ in ORGANS.values())


def _scan(recorded: RecordedCase | None) -> tuple[str, str]:
    """Where a case's scan is, and the hash of its files. Each is "" if it is not known."""
    for role in _SCANS:
        if recorded and (path := recorded.case.get(role)):
            series, files = recorded.case.get(f"{role}_series"), recorded.inputs.get(role)
            return f"{Path(path).resolve()} {series}", f"{files} {series}" if files else ""
    return "", ""


def _voxels(recorded: RecordedCase) -> str:
    """The scan's digest, which results and verdicts hold. It outlasts a change of file format."""
    others = {name for role in IMAGES if role not in _SCANS for name in (role, f"{role}_series")}
    others |= {"references", "decisions", "settings", "overrides"}
    with suppress(InputError, OSError):
        case = Case(**{name: value for name, value in recorded.case.items() if name not in others})
        return str(read_case(case).images[organ_named(case.organ).scan].digest)
    return ""


def _voxels_known_to(folder: Path) -> set[str]:
    known = set()
    with suppress(InputError):
        known |= {entry.scan for entry in read_history(folder)[-1:]}
    with suppress(InputError, KeyError):
        known.add(read_document(folder / DECISIONS, "decisions")["scan"])
    with suppress(InputError, KeyError):
        result = read_result(folder)
        known.add(result["provenance"]["inputs_sha256"][organ_named(result["organ"]).scan])
    return known - {""}


def check_same_study(before: Record, now: Record) -> None:
    """Refuse another sheet, unless it carries the folder's study on, with every one of its scans.

    Parameters
    ----------
    before, now : Record
        What the folder holds, and what is about to be run into it.
    """
    if before.sheet and Path(before.sheet).resolve() == Path(str(now.sheet)).resolve():
        return
    out = Path(now.folder)
    present = {key for recorded in now.cases.values() for key in _scan(recorded)} - {""}
    had_scans = [name for name, recorded in before.cases.items() if recorded.result or recorded.inputs]
    lost = [name for name in had_scans if present.isdisjoint(_scan(before.cases[name]))]
    if lost:
        voxels = set(map(_voxels, now.cases.values()))
        lost = [name for name in lost if voxels.isdisjoint(_voxels_known_to(out / name))]
    # A folder that did not record its sheet may be meeting the same one, less a few rows.
    if len(lost) > (0 if before.sheet else len(had_scans) / 2):
        raise InputError(
            f"{out} holds another study: {Path(str(now.sheet)).name} lacks its scans of {some(lost)}. "
            f"Choose another output folder, or make the change in {before.sheet or 'its own sheet'}."
        )


def _renames(
    out: Path, before: Mapping[str, RecordedCase], now: Mapping[str, RecordedCase]
) -> dict[str, list[str]]:
    """For each folder that holds a person's work on a scan which now goes by other names, those names."""
    worked = {file.parent.name for name in (REVIEW, DECISIONS) for file in out.glob(f"*/{name}")}
    changed = [name for name in now if worked and _scan(now[name]) != _scan(before.get(name))]
    voxels, known = cache(lambda name: _voxels(now[name])), cache(lambda name: _voxels_known_to(out / name))
    settled = {name for name in changed if name in worked and voxels(name) in known(name)}
    renames = {}
    for old in sorted(worked - settled - (now.keys() - changed)):
        free = [name for name in changed if name != old and name not in settled]
        # A scan that cannot be read, or was exported again as well, is known only by its path.
        path = "" if old in now else _scan(before.get(old))[0]
        names = [name for name in free if voxels(name) in known(old)] or [
            name for name in free if path and _scan(now[name])[0] == path
        ]
        if names := [name for name in names if name.lstrip("0") == old.lstrip("0")] or names:
            renames[old] = names
    return renames


def follow_renames(out: Path, before: Record, now: Record) -> Iterator[str]:
    """Move the folder of each renamed case that has verdicts or corrections. The caller holds the lock.

    Parameters
    ----------
    out : Path
        The folder that holds the cases' verdicts and corrections.
    before, now : Record
        What it holds, and what is about to be run.

    Yields
    ------
    str
        A sentence for the user about each move.
    """
    renames = _renames(out, before.cases, now.cases)

    def is_taken(old: str, new: str) -> bool:
        has_work = any((out / new / file).exists() for file in (REVIEW, DECISIONS))
        return has_work and not (out / new).samefile(out / old)

    if renames and str(out) != now.folder:
        raise InputError(f"The cases {some(renames)} have been renamed. Run the study into {out} first.")
    targets = [name for names in renames.values() for name in names]
    if tangled := [
        f"{old} is now {' or '.join(names[:3])}"
        for old, names in renames.items()
        if len(names) > 1 or targets.count(names[0]) > 1 or is_taken(old, names[0])
    ]:
        raise InputError(
            f"Scans that have verdicts or corrections have changed names in the sheet: {some(tangled)}. "
            f"Nothing was run. Put the names back, or rename those cases' folders in {out} to match."
        )
    if recorded := renames.keys() & before.cases.keys():
        for old in recorded:
            before.cases[old].renamed_to = renames[old][0]
        write_record(before)
    for old, (new,) in renames.items():
        if (out / new).exists() and not (out / new).samefile(out / old):
            (out / new).rename(unused_name(out / new, "superseded"))
        (out / old).rename(out / new)
        yield f"The case {old} is now named {new}. Its verdicts and corrections have moved with it."
