"""The datasets of data_manifest.yaml, by name. Nothing is downloaded unless that is asked for."""

import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from parenchyma.errors import InputError, unknown_name
from parenchyma.image.volume import EchoSeries, Volume
from parenchyma.io.saving import file_digest
from parenchyma.io.scans.reading import Source, read_echoes, read_volume
from parenchyma.resources import shipped

Input = Source | Volume | EchoSeries
_ROLES = ("gas", "proton", "mask", "echoes", "roi")
_OWN = "your scan"


@dataclass(frozen=True)
class Scan:
    """The images of one analysis, with None for those that it lacks.

    Attributes
    ----------
    name : str
        The dataset's name, or "your scan".
    gas, proton, mask : Volume or None
        A lung's ventilation image, proton image and thoracic cavity mask.
    echoes : EchoSeries or None
        A liver's multi-echo scan.
    roi : Volume or None
        The liver's region of interest.
    truth : phantom or None
        The phantom that a simulated scan was made from.
    """

    name: str
    gas: Volume | None = None
    proton: Volume | None = None
    mask: Volume | None = None
    echoes: EchoSeries | None = None
    roi: Volume | None = None
    truth: Any = field(default=None, repr=False)

    @property
    def simulated(self) -> bool:
        """Whether the scan was made from a phantom."""
        return self.truth is not None

    @property
    def title(self) -> str:
        """What to call the scan above a figure or a table. It says so if the scan is simulated."""
        return "Simulated scan" if self.simulated else "Your scan" if self.name == _OWN else "Real scan"


@cache
def read_manifest() -> dict[str, dict[str, Any]]:
    """Read the list of datasets.

    Returns
    -------
    dict
        Each dataset's entry in data_manifest.yaml, by name.
    """
    return yaml.safe_load(shipped("data_manifest.yaml").read_bytes())["datasets"]


def data_folder() -> Path:
    """Find where real datasets are kept.

    Returns
    -------
    Path
        The environment variable PARENCHYMA_DATA if it is set, or else the user's cache.
    """
    if folder := os.environ.get("PARENCHYMA_DATA"):
        return Path(folder).expanduser()
    import pooch

    return Path(pooch.os_cache("parenchyma"))


def load_dataset(name: str, *, download: bool = False) -> Scan:
    """Simulate a dataset from its seed, or read a real one after checking the hash of each file.

    Parameters
    ----------
    name : str
        A key of `read_manifest()`, such as "lung_simulated".
    download : bool
        Whether to fetch a real dataset's files that are missing or damaged.

    Returns
    -------
    Scan
        Its images.
    """
    if str(name) not in read_manifest():
        raise unknown_name("dataset", str(name), read_manifest())
    entry = read_manifest()[name]
    if entry["kind"] == "simulated":
        from parenchyma import phantoms

        truth = getattr(phantoms, entry["generator"])(entry["seed"], **entry.get("parameters", {}))
        return Scan(name, truth=truth, **{role: getattr(truth, role) for role in entry["inputs"]})
    folder = data_folder() / entry["folder"]
    for file, source in entry["files"].items():
        url = entry["url"] + source.get("remote", file)
        _ensure_file(folder / file, url, source["sha256"], name, download=download)
    return _read_scan(name, {role: folder / path for role, path in entry["inputs"].items()})


def load_scan(dataset: str | None = None, *, download: bool = False, **paths: Input | None) -> Scan:
    """Read your own scan if any image is given, or else the named dataset.

    Parameters
    ----------
    dataset : str, optional
        The dataset to use when no image is given.
    download : bool
        Whether to fetch that dataset's files if they are missing.
    **paths : path-like, Volume, EchoSeries or None
        Any of `gas`, `proton`, `mask`, `echoes` and `roi`. An image that needs a series or a geometry to be
        stated is read first, with `read_volume` or `read_echoes`, and passed in place of its path.

    Returns
    -------
    Scan
        The images.
    """
    for role in paths.keys() - _ROLES:
        raise unknown_name("input", role, _ROLES)
    # As a path, empty text would be the working folder.
    own = {role: path for role, path in paths.items() if path is not None and str(path) != ""}
    if own.keys() & {"gas", "proton", "echoes"}:
        return _read_scan(_OWN, own)
    if own or dataset is None:
        raise InputError(
            "No scan was given. Give gas or echoes with any mask or ROI, or name a dataset alone."
        )
    return load_dataset(dataset, download=download)


def _read_scan(name: str, paths: dict[str, Input]) -> Scan:
    images: dict[str, Any] = dict(paths)
    for role, path in paths.items():
        if not isinstance(path, Volume | EchoSeries):
            images[role] = read_echoes(path) if role == "echoes" else read_volume(path)
    return Scan(name, **images)


def _ensure_file(path: Path, url: str, sha256: str, dataset: str, *, download: bool) -> None:
    if path.is_file() and file_digest(path) == sha256:
        return
    by_hand = f"save {url} as {path}"
    if not download:
        state = "does not match its published hash" if path.exists() else "is not on this computer"
        raise InputError(
            f"{path.name}, of the real dataset {dataset!r}, {state}. Download the dataset with "
            f"parenchyma.io.load_dataset({dataset!r}, download=True), or {by_hand}."
        )
    import pooch

    try:
        pooch.retrieve(url, f"sha256:{sha256}", fname=path.name, path=path.parent)
    except OSError as error:
        raise InputError(
            f"{path.name} could not be downloaded ({type(error).__name__}). If this computer is offline, "
            f"fetch it on another one: {by_hand}."
        ) from None
    except ValueError:
        raise InputError(
            f"The download of {path.name} does not match its published hash, so it was discarded. "
            f"Try again, or {by_hand}."
        ) from None
