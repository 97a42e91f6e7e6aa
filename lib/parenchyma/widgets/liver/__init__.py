"""The liver's widgets, and the image and figures that they all show."""

from typing import Any

import numpy as np

from parenchyma.liver.text import lic_text, r2star_text
from parenchyma.plots.liver import telling_echo
from parenchyma.widgets.parts.canvas import Backdrop, View
from parenchyma.widgets.parts.panel import formatted
from parenchyma.widgets.session import Session


def liver_window(signal: np.ndarray) -> tuple[float, float]:
    """Choose grey levels from the ROI alone, since fat near the coil is far brighter than liver.

    Parameters
    ----------
    signal : ndarray
        One echo's signal in the ROI.

    Returns
    -------
    tuple of float
        The black and white levels.
    """
    return 0.0, float(max(2.2 * np.median(signal), np.percentile(signal, 99))) or 1.0


def backdrop(session: Session) -> Backdrop:
    """Choose the image, window and view that a liver widget opens with.

    Parameters
    ----------
    session : Session
        A liver's session.

    Returns
    -------
    Backdrop
        One echo, zoomed in on the ROI.
    """
    result = session.preview
    if result is None:
        return Backdrop.plain(session.images["echoes"].upright("axial").echo(0))
    image = telling_echo(result)
    return Backdrop(
        image, liver_window(image.array[result.roi.array]), View(image.grid, around=result.roi.array)
    )


def liver_facts(result: Any) -> dict[str, str]:
    """Write the figures that every liver widget shows.

    Parameters
    ----------
    result : LiverPreview
        A result, or its preview.

    Returns
    -------
    dict of str
        LIC, R2*, nIQR and the vessels' fraction of the ROI, by label.
    """
    measured = result.measurement
    return {
        f"LIC, {result.model} model": "none" if result.lic_mg_per_g is None else lic_text(measured),
        "R2*": r2star_text(measured),
        "nIQR": formatted(result.niqr_percent, ".1f", "%"),
        "Vessels": f"{100 * result.vessels.array[result.roi.array].mean():.1f}% of the ROI",
    }
