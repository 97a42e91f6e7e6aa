"""result.json: making it with its provenance, reading it back, and the values that a study's table takes."""

import hashlib
import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import parenchyma
from parenchyma.flags import needs_review
from parenchyma.io.saving import as_path
from parenchyma.io.study.case_folder import RESULT
from parenchyma.io.study.documents import FORMAT_VERSIONS, read_document
from parenchyma.organ import convert_paths
from parenchyma.result import Result

_NOT_MEASUREMENTS = (
    "format_version",
    "case",
    "flag_messages",
    "methods_text",
    "settings",
    "decisions",
    "provenance",
)
_LIBRARIES = ("numpy", "scipy", "scikit-image", "simpleitk", "nibabel", "onnxruntime", "pydicom")
_CODE_SUFFIXES = (".py", ".html", ".css", ".onnx")
# No case notebook runs these, so an edit to one leaves every result current.
_NOT_IN_A_RESULT = (
    *("widgets/", "cli/", "training/", "batch/"),
    *("report/study", "report/findings", "report/templates/study"),
)


@cache
def software() -> dict[str, str]:
    """Identify the code that is running.

    Returns
    -------
    dict of str
        The versions of parenchyma, Python and the main libraries, and `code_sha256`, a hash of the code
        that makes a result, which also changes with an edit between releases.
    """
    package = Path(parenchyma.__file__).parent
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(package).as_posix() for path in package.rglob("*")):
        if name.endswith(_CODE_SUFFIXES) and not name.startswith(_NOT_IN_A_RESULT):
            digest.update((package / name).read_bytes())
    versions = {name: version(name) for name in ("parenchyma", *_LIBRARIES)}
    return versions | {"python": platform.python_version(), "code_sha256": digest.hexdigest()}


def _shareable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A network is recorded by its name and hash; its folder may hold a person's name."""
    return convert_paths(settings, lambda path: path.name)


def result_document(
    result: Result, *, case: str, automatic: Result | None = None, references: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Lay a result out as result.json. It has no time or path, so the same work gives the same bytes.

    Parameters
    ----------
    result : LungResult or LiverResult
        The result.
    case : str
        The case's name.
    automatic : LungResult or LiverResult, optional
        The same scan's result without a person's decisions.
    references : mapping, optional
        Its scores against human readers' masks.

    Returns
    -------
    dict
        The keys that docs/outputs.md lists.
    """
    decisions = result.decisions and result.decisions.to_dict()
    changed = _shareable(result.settings.changes_from(type(result.settings)()))
    flags = [flag.name for flag in result.flags]
    document = {
        "format_version": FORMAT_VERSIONS["result"],
        "organ": result.organ,
        "case": case,
        "headline": result.headline(),
        **result.summary(),
        "needs_review": needs_review(flags),
        "flags": flags,
        "flag_messages": {flag.name: flag.message for flag in result.flags},
        "methods_text": result.methods_text(),
        "changed_settings": "; ".join(f"{name}={value}" for name, value in changed.items()),
        "settings": _shareable(result.settings.to_dict()),
        "decisions": decisions and decisions | {"settings": _shareable(decisions["settings"])},
        "provenance": {"inputs_sha256": dict(result.digests), "software": software()},
    }
    if automatic is not None:
        figures = {
            name: value for name, value in automatic.summary().items() if not isinstance(value, dict | list)
        }
        document["automatic"] = {"headline": automatic.headline(), **figures}
    if references:
        document["references"] = references
    return document


def read_result(path: str | Path) -> dict[str, Any]:
    """Read a result.json.

    Parameters
    ----------
    path : str or path-like
        The file, or its case's folder.

    Returns
    -------
    dict
        The keys that docs/outputs.md lists. Where the file lacks `needs_review`, it comes from the flags.
    """
    path = as_path(path)
    document = read_document(path / RESULT if path.is_dir() else path, "result")
    if "flags" in document:
        document.setdefault("needs_review", needs_review(document["flags"]))
    return document


def _flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{name}.")
        elif name in ("echo_times_ms", "grade_limits_mg_per_g"):
            flat[prefix + name] = " ".join(f"{number:g}" for number in value)
        elif not isinstance(value, list):
            flat[prefix + name] = value
    return flat


def scalars(document: Mapping[str, Any]) -> dict[str, Any]:
    """Pick out the single values that a study's table takes from a result.

    Parameters
    ----------
    document : mapping
        The content of a result.json.

    Returns
    -------
    dict
        With nested names joined by dots, as in `methods.partial_volume.vdp_percent`.
    """
    return _flatten({name: value for name, value in document.items() if name not in _NOT_MEASUREMENTS})
