"""A titled picture that Python redraws, and the mouse over it."""

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from html import escape
from io import BytesIO
from typing import Any, Literal, NamedTuple

import ipywidgets
from ipyevents import Event
from matplotlib import font_manager
from PIL import Image, ImageFont

Action = Literal["press", "move", "release"]
_ACTIONS: dict[str, Action] = {
    "mousedown": "press",
    "mousemove": "move",
    "mouseup": "release",
    "mouseleave": "release",
}
_MOVE_INTERVAL_MS = 35


@cache
def font(size_px: int, *, bold: bool = False) -> ImageFont.FreeTypeFont:
    """Load the typeface of the figures.

    Parameters
    ----------
    size_px : int
        Its height, in pixels.
    bold : bool
        Whether to load the bold face.

    Returns
    -------
    FreeTypeFont
        DejaVu Sans, which comes with matplotlib.
    """
    return ImageFont.truetype(font_manager.findfont("DejaVu Sans" + ":bold" * bold), size_px)


def free(widget: Any) -> None:
    """Close a widget with its layout and style, which ipywidgets otherwise keeps alive.

    Parameters
    ----------
    widget : Widget
        The widget. Its children are not closed.
    """
    for part in (widget.layout, getattr(widget, "style", None), widget):
        if part is not None:
            part.close()


@dataclass(frozen=True)
class Pointer:
    """A mouse event.

    Attributes
    ----------
    action : {"press", "move", "release"}
        What happened. Leaving the picture counts as a release.
    x, y : float
        Where, in pixels of the screen's `size`, from the top left.
    button : int
        0 for the left button, 1 for the middle and 2 for the right.
    shift, alt : bool
        Whether each key was held.
    """

    action: Action
    x: float
    y: float
    button: int = 0
    shift: bool = False
    alt: bool = False


class Swatch(NamedTuple):
    """One entry of a widget's key.

    Attributes
    ----------
    label, colour : str
        Its words, and its colour as "#rrggbb".
    outline : bool
        Whether it is drawn as an outline, not filled.
    """

    label: str
    colour: str
    outline: bool = False


class Screen(ipywidgets.VBox):
    """A titled picture that Python redraws.

    Parameters
    ----------
    title : str
        The line above it.
    size : tuple of int
        Its (width, height) on the page, in pixels.
    """

    def __init__(self, title: str, size: tuple[int, int]) -> None:
        self.size = size
        self.frame = Image.new("RGB", size)
        self.image = ipywidgets.Image(format="url", layout={"width": "100%", "height": "auto", "margin": "0"})
        # A known shape spares the browser a new layout of the page for each frame.
        self.image.width, self.image.height = size
        self.key: list[Swatch] = []
        self.events: list[Event] = []
        self._caption = ipywidgets.HTML().add_class("pa-title")
        self.set_title(title)
        # Screens in a row shrink together in a narrow window.
        layout = {"flex": f"0 1 {size[0]}px", "min_width": "0", "overflow": "hidden"}
        super().__init__([self._caption, self.image], layout=layout)
        self.add_class("pa-screen")

    def set_title(self, title: str) -> None:
        """Change the line above the picture.

        Parameters
        ----------
        title : str
            Plain text.
        """
        self.title = title
        self._caption.value = escape(title)

    def show(self, frame: Image.Image) -> None:
        """Send a picture to the browser, as JPEG, which is far quicker to write than PNG.

        Parameters
        ----------
        frame : PIL.Image.Image
            An RGB picture. It may have more pixels than `size`, for sharper lines.
        """
        self.frame = frame
        buffer = BytesIO()
        frame.save(buffer, "jpeg", quality=88, subsampling="4:4:4" if frame.size == self.size else "4:2:0")
        # Plain bytes would become a blob, which a browser fetches from another of its processes.
        self.image.value = b"data:image/jpeg;base64," + b64encode(buffer.getvalue())

    def clear(self) -> None:
        """Take down what an earlier result drew."""
        self.show(Image.new("RGB", self.size, "#f4f4f4"))

    def listen(self, handler: Callable[[Pointer], None]) -> None:
        """Follow the mouse over the picture.

        Parameters
        ----------
        handler : callable
            Called with each `Pointer`.
        """

        def relay(event: dict[str, Any]) -> None:
            if event["type"] in _ACTIONS:
                scale = self.size[0] / event["boundingRectWidth"]
                x = (event["clientX"] - event["boundingRectLeft"]) * scale
                y = (event["clientY"] - event["boundingRectTop"]) * scale
                handler(
                    Pointer(
                        _ACTIONS[event["type"]], x, y, event["button"], event["shiftKey"], event["altKey"]
                    )
                )

        # Moves are thinned out; presses and releases never are.
        buttons = ["mousedown", "mouseup", "mouseleave", "contextmenu", "dragstart"]
        self.events = [
            Event(source=self.image, watched_events=buttons, prevent_default_action=True),
            Event(source=self.image, watched_events=["mousemove"], wait=_MOVE_INTERVAL_MS),
        ]
        for event in self.events:
            event.on_dom_event(relay)
        self.image.add_class("pa-pointable")

    def close(self) -> None:
        """Free the picture and its mouse listeners."""
        for event in self.events:
            event.close()
        super().close()
