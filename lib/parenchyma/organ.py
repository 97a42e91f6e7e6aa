"""The record of each organ: what files, batches, reports and widgets need to know about it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import parenchyma as pa
from parenchyma.errors import InputError, unknown_name


@dataclass(frozen=True)
class Organ:
    """One organ's inputs, methods, figures and report.

    Its parts load on first use, so that a liver run never waits for the lung's libraries.

    Attributes
    ----------
    name : str
        Its name in commands, sheets and stored files.
    title : str
        What is measured, as a report's heading.
    notebook : str
        The file name of the notebook that analyses one case.
    inputs : tuple of str
        The roles of its images, which are parameters of `analyze` and columns of a sheet. The scan is first.
    methods : module
        Its package, with `Settings`, `Decisions`, `analyze`, `reanalyze` and `score_references`.
    plots, report : callable
        Each returns a module: the organ's figures, and the content of its report.
    file_settings : tuple of str
        The settings whose value is the path of a file.
    """

    name: str
    title: str
    notebook: str
    inputs: tuple[str, ...]
    methods: ModuleType
    plots: Callable[[], ModuleType]
    report: Callable[[], ModuleType]
    file_settings: tuple[str, ...] = ()

    @property
    def scan(self) -> str:
        """The role of the scan itself, to which decisions and reviews are tied."""
        return self.inputs[0]

    @property
    def setting_names(self) -> tuple[str, ...]:
        """The fields of its `Settings`."""
        return self.methods.Settings.names()


LUNG = Organ(
    "lung",
    "Lung ventilation",
    "30_lung_case.ipynb",
    ("gas", "proton", "mask", "regions", "bias_map", "flip_angle_map"),
    pa.lung,
    lambda: pa.plots.lung,
    lambda: pa.report.lung,
    file_settings=("airway_model", "cavity_model"),
)
LIVER = Organ(
    "liver",
    "Liver iron",
    "31_liver_case.ipynb",
    ("echoes", "roi", "regions"),
    pa.liver,
    lambda: pa.plots.liver,
    lambda: pa.report.liver,
)
ORGANS = {organ.name: organ for organ in (LUNG, LIVER)}
# A comparison of two visits is the lung's, with a report of its own.
_LUNG_CHANGE = replace(LUNG, title="Change in lung ventilation", report=lambda: pa.report.change)


def organ_named(name: str) -> Organ:
    """Look an organ up by its name.

    Parameters
    ----------
    name : {"lung", "liver"}
        The name, as a user typed it or a file holds it.

    Returns
    -------
    Organ
        Its record.
    """
    if str(name) not in ORGANS:
        raise unknown_name("organ", str(name), ORGANS)
    return ORGANS[name]


def organ_of(value: object) -> Organ:
    """Find the organ that a result, settings or decisions belong to.

    Parameters
    ----------
    value : Result, Settings or Decisions
        Anything with an `organ` name serves as a result does.

    Returns
    -------
    Organ
        Its record.
    """
    if getattr(value, "compares_visits", False):
        return _LUNG_CHANGE
    if name := getattr(value, "organ", None):
        return organ_named(name)
    for organ in ORGANS.values():
        if isinstance(value, organ.methods.Decisions | organ.methods.Settings):
            return organ
    raise InputError(
        f"A lung's or a liver's result, settings or decisions are needed; got a {type(value).__name__}."
    )


def organ_with_inputs(roles: Iterable[str]) -> Organ:
    """Find the organ from the images that were given.

    Parameters
    ----------
    roles : iterable of str
        Their roles, such as "gas" and "mask". They must include one organ's scan and none of the other's.

    Returns
    -------
    Organ
        Its record.
    """
    given = set(roles)
    telling = given - set(LUNG.inputs).intersection(LIVER.inputs)
    named = [organ for organ in ORGANS.values() if telling.intersection(organ.inputs)]
    if len(named) > 1:
        raise InputError("A case is one scan: give either gas, proton and mask, or echoes and roi.")
    if not named or named[0].scan not in given:
        raise InputError("No scan was given. Give gas for a lung, or echoes for a liver.")
    return named[0]


def every_setting() -> list[str]:
    """List the names of both organs' settings."""
    return [name for organ in ORGANS.values() for name in organ.setting_names]


def convert_paths(settings: Mapping[str, Any], convert: Callable[[Path], str]) -> dict[str, Any]:
    """Rewrite each setting that names a file.

    Parameters
    ----------
    settings : mapping
        Values by the setting's name, for either organ.
    convert : callable
        Takes the file's path, and returns the text to put in its place.

    Returns
    -------
    dict
        A copy, with the other values unchanged.
    """
    files = {name for organ in ORGANS.values() for name in organ.file_settings}
    return {
        name: convert(Path(value)) if name in files and isinstance(value, str) else value
        for name, value in settings.items()
    }
