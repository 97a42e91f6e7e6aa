"""Showing a study's statistics in a notebook, and exporting them."""

import csv
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import matplotlib
from IPython.display import display
from matplotlib.figure import Figure

from parenchyma.errors import InputError
from parenchyma.io.saving import as_path
from parenchyma.io.study.case_folder import set_aside, write_summary_file
from parenchyma.io.study.results_table import write_table
from parenchyma.stats.cases import NotEnoughData
from parenchyma.stats.tables import Analysis

_PRINT_DPI = 300
_FORMATS = ("pdf", "png")


def _write_figure(figure: Figure, path: Path) -> Path:
    content = BytesIO()
    # Journals ask for TrueType fonts, whose text can still be edited.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(content, format=path.suffix[1:], dpi=_PRINT_DPI)
    return write_summary_file(path, content.getvalue())


class Findings:
    """The tables and figures that a statistics notebook has shown, kept for export.

    Attributes
    ----------
    sections : dict
        The tables and figures, by the section's name.
    skipped : dict
        Why the table lacked the columns or the cases for a section, by its name.
    refused : dict
        The mistake in the table that stopped a section, by its name.
    """

    def __init__(self) -> None:
        self.sections: dict[str, list[Analysis | Figure]] = {}
        self.skipped: dict[str, str] = {}
        self.refused: dict[str, str] = {}

    @contextmanager
    def section(self, name: str) -> Iterator[list[Analysis | Figure]]:
        """Gather a section's tables and figures in a ``with`` block, and show them at its end.

        If the table lacks the columns or the cases, the section is skipped. If it holds a mistake, such as
        a word in a column of numbers, the section is refused. Either is said, and the notebook goes on.

        Parameters
        ----------
        name : str
            The section's name, which starts its files' names. Using it again replaces the section.

        Yields
        ------
        list
            The list to add each `Analysis` and `Figure` to.
        """
        shown: list[Analysis | Figure] = []
        self.sections[name] = shown
        self.skipped.pop(name, None)
        self.refused.pop(name, None)
        try:
            yield shown
        except NotEnoughData as error:
            self.skipped[name] = str(error)
        except InputError as error:
            self.refused[name] = str(error)
        for item in shown:
            display(item)
        if name in self.skipped:
            print(f"Skipped {'the rest of ' * bool(shown)}{name!r}. {self.skipped[name]}")
        if name in self.refused:
            print(f"Refused {name!r}. {self.refused[name]}", file=sys.stderr)

    def check(self) -> None:
        """Fail if any section was refused, so that an unattended run does not pass for a good one."""
        if self.refused:
            raise InputError(" ".join(dict.fromkeys(self.refused.values())))

    def _files(self, folder: Path) -> Iterator[dict[str, str]]:
        for section, shown in self.sections.items():
            for number, item in enumerate(shown, 1):
                stem = re.sub(r"\W+", "-", f"{section}-{number}")
                if isinstance(item, Analysis):
                    paths = [write_table(item.records(), folder / f"{stem}.csv")]
                else:
                    paths = [_write_figure(item, folder / f"{stem}.{kind}") for kind in _FORMATS]
                about = item.title if isinstance(item, Analysis) else "Figure"
                yield from ({"section": section, "file": path.name, "about": about} for path in paths)
            for outcome, reasons in (("Skipped", self.skipped), ("Refused", self.refused)):
                if section in reasons:
                    yield {"section": section, "file": "", "about": f"{outcome}. {reasons[section]}"}

    def write(self, folder: str | Path) -> Path:
        """Write each table as CSV, and each figure as PDF and as PNG at 300 dpi.

        What an earlier export left in the folder, and this one does not replace, moves to a subfolder.

        Parameters
        ----------
        folder : str or Path
            Where to write them. It is made if it does not exist.

        Returns
        -------
        Path
            The file contents.csv, which lists them, and the sections that were skipped or refused.
        """
        folder = as_path(folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            files, contents = list(self._files(folder)), folder / "contents.csv"
            if contents.is_file():
                listed = csv.DictReader(contents.read_text("utf-8-sig", errors="replace").splitlines())
                earlier = {row.get("file") or "" for row in listed}
                set_aside(folder, earlier - {row["file"] for row in files}, "exports")
            return write_table(files, contents)
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from None
