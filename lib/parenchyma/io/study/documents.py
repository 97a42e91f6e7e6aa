"""Reading the small versioned YAML and JSON files that hold settings, decisions and results."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from parenchyma.errors import InputError
from parenchyma.io.saving import as_path

FORMAT_VERSIONS = {"settings": 1, "decisions": 2, "result": 1, "review": 2, "study": 2}
LARGEST_DOCUMENT_BYTES = 50_000_000


def _without_repeats(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    named = [(str(key), value) for key, value in pairs]
    for key, times in Counter(key for key, _ in named).items():
        if times > 1:
            raise ValueError(f"{key!r} is given more than once")
    return dict(named)


class _Loader(yaml.SafeLoader):
    """PyYAML would silently take the last of two values for one name."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return _without_repeats(self.construct_pairs(node, deep=True))


# YAML would read 050 as octal, which is 40.
_Loader.add_constructor("tag:yaml.org,2002:int", lambda _, node: int(node.value))


def read_document(path: str | Path, kind: str) -> dict[str, Any]:
    """Read a YAML or JSON file of named values. A repeated name or an unknown format version is refused.

    Parameters
    ----------
    path : str or path-like
        The file. It is read as JSON if its name ends in .json.
    kind : str
        What messages call it, such as "settings".

    Returns
    -------
    dict
        Its values, by name.
    """
    path = as_path(path)
    if not path.is_file():
        raise InputError(f"The {kind} file {path} does not exist. Check its path.")
    if path.stat().st_size > LARGEST_DOCUMENT_BYTES:
        raise InputError(f"{path} is over {LARGEST_DOCUMENT_BYTES // 10**6} MB, too large for a {kind} file.")
    try:
        if path.suffix.lower() == ".json":
            values = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
        else:
            values = yaml.load(path.read_bytes(), _Loader)
    except (ValueError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"The {kind} file {path} is not valid YAML or JSON in UTF-8: {cause}") from None
    if values is None:
        raise InputError(f"The {kind} file {path} is empty. Save it again, or leave it out.")
    if not isinstance(values, dict):
        raise InputError(f"The {kind} file {path} must be YAML or JSON, with one 'name: value' a line.")
    check_version(values, path, kind)
    return values


def check_version(values: dict[str, Any], path: Path, kind: str) -> None:
    """Refuse a file from a later release.

    Parameters
    ----------
    values : dict
        Its content.
    path : Path
        The file.
    kind : str
        What it holds, such as "settings".
    """
    version, latest = values.get("format_version", 1), FORMAT_VERSIONS.get(kind, 1)
    if str(version) not in map(str, range(1, latest + 1)):
        raise InputError(
            f"The {kind} file {path} has format version {version}, and this release reads up to version "
            f"{latest}. Upgrade parenchyma."
        )
