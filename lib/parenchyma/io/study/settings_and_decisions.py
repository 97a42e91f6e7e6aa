"""Settings files, which fit any scan, and decisions files, which hold what was picked or painted on one."""

from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from parenchyma.decisions import ScanDecisions
from parenchyma.errors import InputError, check_type, unknown_name
from parenchyma.io.saving import as_path, json_bytes, write_keeping_earlier
from parenchyma.io.study.documents import FORMAT_VERSIONS, read_document
from parenchyma.organ import ORGANS, Organ, convert_paths, every_setting, organ_named, organ_of
from parenchyma.settings import CheckedValues

_PRESETS = ("default", "paper")


def _by_plain_name(values: dict[str, Any]) -> dict[str, Any]:
    names = [name.strip().lower() for name in values]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"{repeated[0]!r} is given more than once. Keep one.")
    return dict(zip(names, values.values(), strict=True))


def _section(document: dict[str, Any], organ: Organ) -> dict[str, Any]:
    """One organ's values: those under its heading, and its own among those under no heading."""
    top = _by_plain_name(document)
    section = top.get(organ.name) or {}
    if not isinstance(section, dict):
        raise InputError(f"'{organ.name}:' must be followed by indented 'name: value' lines.")
    values = _by_plain_name(section)
    for name in top.keys() - {"format_version", *ORGANS}:
        if name == "preset" or name in organ.setting_names:
            values.setdefault(name, top[name])
        elif name not in every_setting():
            raise unknown_name("setting", name, [*ORGANS, "preset", *every_setting()])
    return values


def with_paths_from(folder: Path, values: dict[str, Any]) -> dict[str, Any]:
    """Make absolute each setting that names a file, such as a site's own network.

    Parameters
    ----------
    folder : Path
        Where relative paths start: the folder of the file that holds the settings.
    values : dict
        Settings by name.

    Returns
    -------
    dict
        A copy.
    """
    return convert_paths(values, lambda path: str(folder.absolute() / path.expanduser()))


def read_settings(path: str | Path, organ: str) -> Any:
    """Read one organ's settings from a file.

    Parameters
    ----------
    path : str or path-like
        A YAML or JSON file, with values under a `lung:` or `liver:` heading or under none.
    organ : {"lung", "liver"}
        Whose settings to read.

    Returns
    -------
    Settings
        What the file leaves out keeps its default, or the paper's value under `preset: paper`.
    """
    document = read_document(path, "settings")
    record = organ_named(organ)
    kind = record.methods.Settings
    try:
        values = with_paths_from(as_path(path).parent, _section(document, record))
        preset = str(values.pop("preset", "default"))
        if preset not in _PRESETS:
            raise unknown_name("preset", preset, _PRESETS)
        return (kind.paper() if preset == "paper" else kind()).replace(**values)
    except InputError as error:
        raise InputError(f"In the settings file {path}: {error}") from None


def write_settings(settings: CheckedValues, path: str | Path) -> Path:
    """Save every setting, changed or not. A later version's corrected method can still move a figure.

    Parameters
    ----------
    settings : Settings
        A lung's or a liver's.
    path : str or path-like
        A YAML file, or JSON if the name ends in .json. The other organ's settings in it stay, and its earlier
        content is kept beside it.

    Returns
    -------
    Path
        The file.
    """
    path, organ = as_path(path), organ_of(settings)
    check_type("settings", settings, organ.methods.Settings)
    earlier = read_document(path, "settings") if path.exists() and path.stat().st_size else {}
    sections = {name: _section(earlier, other) for name, other in ORGANS.items()} if earlier else {}
    sections[organ.name] = with_paths_from(Path(), settings.to_dict())
    document = {"format_version": FORMAT_VERSIONS["settings"]} | {
        name: values for name, values in sections.items() if values
    }
    if path.suffix.lower() == ".json":
        content = json_bytes(document)
    else:
        content = yaml.safe_dump(document, sort_keys=False, allow_unicode=True, encoding="utf-8")
    write_keeping_earlier(path, content)
    return path


def read_decisions(path: str | Path, organ: str | None = None) -> Any:
    """Read what was picked or painted on one scan.

    Parameters
    ----------
    path : str or path-like
        A file that a widget or `write_decisions` saved.
    organ : {"lung", "liver"}, optional
        If given, decisions about the other organ are refused.

    Returns
    -------
    Decisions
        For the `decisions` argument of that organ's `analyze`.
    """
    values = read_document(path, "decisions")
    if not values.keys() >= {"organ", "scan"}:
        raise InputError(f"{path} is not a decisions file: it names no scan. Use one that a widget saved.")
    values.pop("format_version", None)
    saved_organ = values.pop("organ")
    if organ is not None and organ_named(organ).name != saved_organ:
        raise InputError(f"The decisions in {path} were made on a {saved_organ} scan, not this {organ} scan.")
    try:
        return organ_named(saved_organ).methods.Decisions(**values)
    except InputError as error:
        raise InputError(f"In the decisions file {path}: {error}") from None


def write_decisions(decisions: ScanDecisions, path: str | Path) -> Path:
    """Save what was picked or painted on one scan.

    Parameters
    ----------
    decisions : Decisions
        A lung's or a liver's.
    path : str or path-like
        A JSON file. Its earlier content is kept beside it.

    Returns
    -------
    Path
        The file.
    """
    path, organ = as_path(path), organ_of(decisions)
    check_type("decisions", decisions, organ.methods.Decisions)
    document = {"format_version": FORMAT_VERSIONS["decisions"], "organ": organ.name, **decisions.to_dict()}
    write_keeping_earlier(path, json_bytes(document, indent=0))
    return path
