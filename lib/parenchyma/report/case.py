"""A case's report, and writing it with the result's JSON and maps."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from parenchyma import io
from parenchyma.errors import InputError, check_type
from parenchyma.io.saving import as_path, json_bytes
from parenchyma.io.study import case_folder
from parenchyma.io.study.results import result_document
from parenchyma.organ import organ_of
from parenchyma.report.charts import Charts
from parenchyma.report.page import Table, render, render_part
from parenchyma.report.viewer import Viewer
from parenchyma.result import Result

# Marks where the `headline` macro stands in a report. Those of format version 1 have no marks.
_HEADLINE = re.compile(rb'<!--headline-->.*?<!--/headline-->|<p class="headline">.*?(?=<h2>)', re.DOTALL)

Section = Table | Viewer | Charts


@dataclass(frozen=True, repr=False)
class Report:
    """A result laid out for reading. As a cell's last expression, it shows itself.

    Attributes
    ----------
    result : Result
        The result.
    document : dict
        The content of its result.json.
    sections : list of Table, Viewer or Charts
        Its tables and pictures, in order.
    thumbnail : bytes
        A small PNG for a study's index.
    about : dict of str
        What to know before reading the headline, such as how far to trust it, by heading.
    """

    result: Result
    document: dict[str, Any]
    sections: list[Section]
    thumbnail: bytes
    about: dict[str, str] = field(default_factory=dict)

    def html(self) -> str:
        """Return the report as one page that needs no network."""
        title = organ_of(self.result).title
        return render(
            "case.html", title=title, document=self.document, about=self.about, sections=self.sections
        )

    def write(self, folder: str | Path) -> Path:
        """Write result.json, the maps and report.html, together or not at all.

        Parameters
        ----------
        folder : str or Path
            The case's folder.

        Returns
        -------
        Path
            The path of report.html.
        """
        folder = as_path(folder)
        if "before" in self.document:
            _check_holds_no_scan(folder)
        with case_folder.staging(folder) as staged:
            for name, volume in self.result.maps().items():
                io.write_volume(volume, staged / (name + case_folder.MAP_SUFFIX))
            (staged / case_folder.THUMBNAIL).write_bytes(self.thumbnail)
            (staged / case_folder.REPORT).write_bytes(self.html().encode("utf-8"))
            (staged / case_folder.RESULT).write_bytes(json_bytes(self.document))
            case_folder.publish(staged, folder)
        return folder / case_folder.REPORT

    def _ipython_display_(self) -> None:
        from IPython.display import HTML, Image, display

        # Jupyter strips styles from a notebook that it does not trust, and a viewer cannot work without them.
        display(HTML(render_part("top", organ_of(self.result).title, self.document, self.about)))
        for section in self.sections:
            if isinstance(section, Viewer):
                display(HTML(render_part("key", section)), Image(section.sheet()))
            else:
                display(HTML(render_part(section.macro, section)))


def _check_holds_no_scan(folder: Path) -> None:
    if (folder / case_folder.RESULT).is_file() and "before" not in io.read_result(folder):
        raise InputError(
            f"{folder} holds the result of a scan, which the comparison would replace. Choose another folder."
        )


def build_report(
    result: Result,
    *,
    case: str = "case",
    automatic: Result | None = None,
    references: Mapping[str, Any] | None = None,
) -> Report:
    """Lay out a result's report.

    Parameters
    ----------
    result : Result
        What an organ's `analyze` returned.
    case : str, default 'case'
        The name that the report shows.
    automatic : Result, optional
        The same scan's result without a person's decisions, which is recorded beside this one.
    references : mapping, optional
        The result's scores against reference masks, from the organ's `score_references`.

    Returns
    -------
    Report
        The report, to show or to write.
    """
    check_type("result", result, Result)
    check_type("automatic", automatic, type(result) | None)
    content = organ_of(result).report()
    sections = content.sections(result)
    thumbnail = next(part for part in sections if isinstance(part, Viewer)).thumbnail()
    document = result_document(result, case=case, automatic=automatic, references=references)
    return Report(result, document, sections, thumbnail, content.about(result))


def show_verdict(folder: Path, document: Mapping[str, Any], row: Mapping[str, Any]) -> None:
    """Lay out the headline of a case's report.html again, with the verdict that now applies.

    Parameters
    ----------
    folder : Path
        The case's folder.
    document : mapping
        The content of its result.json.
    row : mapping
        Its row of results.csv.
    """
    if (path := folder / case_folder.REPORT).is_file():
        before, headline = path.read_bytes(), render_part("headline", document, row).strip().encode("utf-8")
        if (after := _HEADLINE.sub(lambda _: headline, before, count=1)) != before:
            case_folder.amend(path, after)


def write_result(result: Result, folder: str | Path, *, case: str | None = None) -> Path:
    """Write a result's JSON, maps and report, together or not at all.

    Parameters
    ----------
    result : Result
        What an organ's `analyze` returned.
    folder : str or Path
        The case's folder.
    case : str, optional
        The name that the report shows. By default, the folder's.

    Returns
    -------
    Path
        The path of report.html.
    """
    return build_report(result, case=case or as_path(folder).resolve().name).write(folder)
