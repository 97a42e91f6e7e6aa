"""From a slider's move to the new picture, in Chromium, beside a matplotlib `interact` of the same view.

From the top of the clone: python -m benchmarks.sliders [scene ...]
The two take turns, so that other work on the machine slows both alike.
"""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.browser.driver import Lab, open_lab

MOVES = 15
# The scene's name in slider_scenes.py, its slider's label, and the values to move between.
SCENES = (
    ("cutoffs", "P_L cutoffs (%)", [[1, 2], [20, 25], [2, 24]]),
    ("erosion", "Erosion (mm)", [1.5, 3.1, 4.7]),
    ("vesselness", "Vesselness threshold", [0.1, 0.3, 0.6]),
    ("bias_field", "Coil smoothness", [0.4, 0.8, 1.2]),
    ("n4", "N4 iterations", [8, 12, 16]),
    ("growing", "Growing threshold", [0.25, 0.4, 0.55]),
    ("binning", "Edge 1 (defect)", [0.1, 0.2, 0.3]),
    ("membership", "Membership threshold", [0.3, 0.6, 0.8]),
    ("slices", "Slice", [6, 8, 10]),
)
# Milliseconds from setting the slider until the last of the pictures that change has loaded.
_TIME_ONE_MOVE = """async (slider, [value, rest]) => {
    const widget = slider.closest(".timed"), pause = ms => new Promise(done => setTimeout(done, ms));
    let loaded = null;
    const note = event => { if (!event.target.closest(".untimed")) loaded = performance.now(); };
    widget.addEventListener("load", note, true);
    const start = performance.now();
    slider.noUiSlider.set(value);
    while (performance.now() < (loaded ? loaded + rest : start + 60000)) await pause(50);
    widget.removeEventListener("load", note, true);
    return loaded && loaded - start;
}"""


def time_scene(lab: Lab, name: str, label: str, values: list) -> list[float]:
    """The median milliseconds of our widget, and of `interact`."""
    output = lab.run(f"side_by_side(*{name}())")
    lab.wait_until(lambda: output.locator(".timed:has(img)").count() == 2)
    sliders = output.locator(f".timed .widget-slider:has-text('{label}') .noUi-target").all()
    # At rest a widget renews its still picture, and the growing threshold measures. That must not run into
    # the other side's turn.
    rest_ms = 1500 if name == "growing" else 700
    times = [
        [slider.evaluate(_TIME_ONE_MOVE, [values[move % len(values)], rest_ms]) for slider in sliders]
        for move in range(len(values) + MOVES)
    ]
    # The first visit to each value is left out: both sides load fonts and fill caches then.
    return [median(column) for column in zip(*times[len(values) :], strict=True)]


def main() -> None:
    with TemporaryDirectory() as folder, open_lab(Path(folder)) as lab:
        lab.run(Path(__file__).with_name("slider_scenes.py").read_text(encoding="utf-8"))
        print("| Slider | Widget (ms) | `interact` (ms) | Ratio |\n|---|---|---|---|")
        for name, label, values in SCENES:
            if name not in (sys.argv[1:] or [name]):
                continue
            ours, theirs = time_scene(lab, name, label, values)
            print(f"| {label} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
