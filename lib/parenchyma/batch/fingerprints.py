"""What a result depends on, by content, so that a rerun redoes just what changed."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from parenchyma.io.saving import file_digest, json_bytes
from parenchyma.io.scans.folders import companions
from parenchyma.io.scans.formats import other_half
from parenchyma.io.study.case import IMAGES, PATHS, Case
from parenchyma.io.study.record import RecordedCase
from parenchyma.io.study.results import software
from parenchyma.organ import convert_paths, organ_named
from parenchyma.resources import shipped

_SYSTEM_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")
# One map of a coil may serve every scan that was made with it.
_OF_ONE_SUBJECT = tuple(role for role in IMAGES if role not in ("bias_map", "flip_angle_map"))


def case_notebook(organ: str) -> Path:
    """Find the shipped notebook that analyses one case.

    Parameters
    ----------
    organ : str
        The organ's name.

    Returns
    -------
    Path
        The notebook's file.
    """
    return shipped("notebooks") / organ_named(organ).notebook


def folder_read(path: Path) -> Path | None:
    """Find the folder that is searched when an input is read.

    Parameters
    ----------
    path : Path
        An image file, a folder or a DICOMDIR.

    Returns
    -------
    Path or None
        None if the input is one file.
    """
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises for a path that cannot be looked at
        return path
    return path.parent if path.name.upper() == "DICOMDIR" else None


def _files(path: Path) -> list[Path]:
    folder = folder_read(path)
    found = sorted(folder.rglob("*"), key=Path.as_posix) if folder else [path]
    if path.suffix.lower() in (".mhd", ".nhdr") and other_half(path) is None:
        # Such a header lists its slices' files, or gives a pattern for them.
        found += sorted(path.parent.glob("*.*raw*"))
    return [file for file in found if file.is_file() and file.name not in _SYSTEM_FILES] + companions(path)


def _digest(value: object) -> str:
    return hashlib.sha256(json_bytes(value)).hexdigest()


def input_digests(case: Case) -> dict[str, str]:
    """Hash the content of each of a case's inputs.

    Parameters
    ----------
    case : Case
        A case with absolute paths.

    Returns
    -------
    dict
        A SHA-256 by role. The settings file is left out: it counts through its values, in `fingerprint`.
    """
    paths = {role: path for role, path in case.paths().items() if role != "settings"}
    return {
        role: _digest([(file.name if path.is_dir() else "", file_digest(file)) for file in _files(path)])
        for role, path in paths.items()
    }


def fingerprint(case: Case, inputs: Mapping[str, str]) -> str:
    """Hash everything that a case's result depends on.

    That is its inputs and how they are read, its settings and decisions, the library and the notebook. No
    path counts, so a study can be moved without being run again.

    Parameters
    ----------
    case : Case
        A case with absolute paths.
    inputs : mapping
        Its `input_digests`.

    Returns
    -------
    str
        A SHA-256, in hexadecimal.
    """
    settings = convert_paths(case.read_settings(case.organ).to_dict(), file_digest)
    reading = case.replace(**dict.fromkeys((*PATHS, "out")), overrides={}, references={})
    return _digest([reading, inputs, settings, software(), file_digest(case_notebook(case.organ))])


def shared_inputs(cases: Mapping[str, RecordedCase]) -> dict[str, str]:
    """Find the cases that have a subject's image in common, even under different file names.

    Parameters
    ----------
    cases : mapping
        A study's cases, by name.

    Returns
    -------
    dict
        For each such case, a message that names up to five of the others.
    """
    users = defaultdict(list)
    for role in _OF_ONE_SUBJECT:
        for name, recorded in cases.items():
            if role in recorded.inputs:
                users[role, recorded.inputs[role], recorded.case.get(f"{role}_series")].append(name)
    messages: dict[str, str] = {}
    for (role, *_), names in users.items():
        for name in names if len(names) > 1 else ():
            others = ", ".join([other for other in names[:6] if other != name][:5])
            messages.setdefault(
                name, f"Its {role} input is also used by {others}. Check the sheet for a copied row."
            )
    return messages
