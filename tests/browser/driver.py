"""A real JupyterLab in headless Chromium. Whatever either tries beyond loopback is stopped and noted."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import nbformat
import numpy as np
import psutil
from PIL import Image
from playwright.sync_api import Locator, Page, Route, expect, sync_playwright

PATIENCE_S = 180
NOTEBOOK = "scratch.ipynb"
PARENCHYMA_LAB = ("-m", "parenchyma", "lab", ".")
_BEYOND_LOOPBACK = re.compile(r"^(?!\w+://127\.0\.0\.1[:/])(https?|wss?)://")
_CHROMIUM_FLAGS = (
    "--use-gl=angle",
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    # Only WebGL needs the emulated GPU. Compositing every frame on it takes more CPU than the kernel does.
    "--disable-gpu-compositing",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
# Loaded by the server and by its kernels.
_GUARD = """
import sys

def guard(event, args):
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in (None, "", "localhost", "127.0.0.1", "::1"):
        with open({log!r}, "a", encoding="utf-8") as log:
            print(host, file=log)
        raise OSError("beyond loopback")

sys.addaudithook(guard)
"""
_RUN_CELL = """async source => {
    const panel = jupyterapp.shell.currentWidget;
    panel.content.activeCellIndex = 0;
    panel.content.activeCell.model.sharedModel.setSource(source);
    panel.content.activeCell.inputHidden = true;
    await jupyterapp.commands.execute("notebook:run-cell");
}"""
_IS_IDLE = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
_OPEN = """async path => {
    const panel = await jupyterapp.commands.execute("docmanager:open", {path});
    await panel.sessionContext.ready;
    while (jupyterapp.shell.currentWidget !== panel) {
        jupyterapp.shell.activateById(panel.id);
        await new Promise(done => setTimeout(done, 100));
    }
}"""
_QUIT = """async () => {
    const panel = jupyterapp.shell.currentWidget;
    await panel.context.save();
    await panel.sessionContext.shutdown();
    panel.dispose();
}"""
_EVALUATE = """async expression => {
    const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
    const reply = await kernel.requestExecute({code: "", user_expressions: {value: expression}}).done;
    return reply.content.user_expressions.value;
}"""


def pixels(locator: Locator) -> np.ndarray:
    """(row, column, 3), as it is on the page."""
    return np.asarray(Image.open(BytesIO(locator.screenshot())).convert("RGB")).astype(int)


def _write_empty_notebook(path: Path) -> None:
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, path)


@dataclass
class Lab:
    page: Page
    folder: Path
    blocked: list[str] = field(default_factory=list)

    @property
    def output(self) -> Locator:
        """That of the cell of the notebook in front."""
        front = self.page.evaluate("jupyterapp.shell.currentWidget.id")
        return self.page.locator(f"[id='{front}'] .jp-CodeCell .jp-Cell-outputArea").first

    def open(self, name: str) -> None:
        """Bring a notebook to the front. One that does not exist is made, with its own kernel."""
        if not (self.folder / name).exists():
            _write_empty_notebook(self.folder / name)
        self.page.evaluate(_OPEN, name)
        self.page.wait_for_function(_IS_IDLE)

    def quit(self) -> None:
        """Save the notebook in front, end its kernel and close it."""
        self.page.evaluate(_QUIT)

    def run(self, source: str) -> Locator:
        """Run `source` in the notebook's one cell, and return the cell's output."""
        self.page.evaluate(_RUN_CELL, source)
        output = self.output
        errors = output.locator("[data-mime-type='application/vnd.jupyter.stderr']").all_inner_texts()
        assert not any("Traceback" in text for text in errors), errors
        return output

    def value(self, expression: str) -> Any:
        """A value from the kernel that JSON can carry."""
        reply = self.page.evaluate(_EVALUATE, f"__import__('json').dumps({expression}).encode().hex()")
        assert reply["status"] == "ok", reply
        return json.loads(bytes.fromhex(reply["data"]["text/plain"].strip("'")))

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, "timed out"
            self.page.wait_for_timeout(200)

    def beyond_loopback(self) -> list[str]:
        """What the page, the server and the kernel have tried to reach."""
        return self.blocked + (self.folder / "guard" / "log").read_text(encoding="utf-8").split()


def _environment(folder: Path) -> dict[str, str]:
    (guard := folder / "guard").mkdir()
    (guard / "log").touch()
    (guard / "sitecustomize.py").write_text(_GUARD.format(log=str(guard / "log")), encoding="utf-8")
    own = {f"JUPYTER_{kind}_DIR": str(guard / kind) for kind in ("CONFIG", "RUNTIME", "DATA")}
    # A proxy on loopback would hide where a request is going.
    inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    inherited.pop("MPLBACKEND", None)
    path = filter(None, [str(guard), os.environ.get("PYTHONPATH")])
    return inherited | own | {"PYTHONPATH": os.pathsep.join(path), "IPYTHONDIR": str(guard / "ipython")}


@contextmanager
def _server(folder: Path, command: Sequence[str]) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    token = os.urandom(16).hex()
    flags = [f"--port={port}", "--ip=127.0.0.1", "--no-browser", "--allow-root"]
    flags += [f"--IdentityProvider.token={token}", "--LabApp.expose_app_in_browser=True"]
    log = folder / "server.log"
    with log.open("wb") as file:
        server = psutil.Popen(
            [*command, *flags], cwd=folder, env=_environment(folder), stdout=file, stderr=subprocess.STDOUT
        )
    try:
        deadline = time.monotonic() + PATIENCE_S
        while b"is running at" not in log.read_bytes():
            assert server.poll() is None and time.monotonic() < deadline, log.read_bytes()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/lab/tree/{NOTEBOOK}?token={token}"
    finally:
        family = [server, *server.children(recursive=True)] if server.poll() is None else []
        for process in family:
            process.terminate()
        for process in psutil.wait_procs(family, timeout=15)[1]:
            process.kill()


@contextmanager
def open_lab(
    folder: Path,
    arguments: Sequence[str] = PARENCHYMA_LAB,
    *,
    serve: Callable[[str], Path | None] = lambda url: None,
) -> Iterator[Lab]:
    """Lab on an empty notebook in `folder`. `serve` may name a local file that stands in for a remote URL."""
    _write_empty_notebook(folder / NOTEBOOK)
    expect.set_options(timeout=1000 * PATIENCE_S)
    with _server(folder, [sys.executable, *arguments]) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_CHROMIUM_FLAGS)
        context = browser.new_context(viewport={"width": 1366, "height": 1100})
        context.set_default_timeout(1000 * PATIENCE_S)
        lab = Lab(context.new_page(), folder)

        def stop_or_serve(route: Route) -> None:
            if file := serve(route.request.url):
                route.fulfill(path=file, headers={"Access-Control-Allow-Origin": "*"})
            else:
                lab.blocked.append(route.request.url)
                route.abort()

        context.route(_BEYOND_LOOPBACK, stop_or_serve)
        lab.page.goto(url)
        lab.page.wait_for_function(_IS_IDLE)
        lab.page.evaluate("jupyterapp.restored.then(() => null)")
        yield lab
        browser.close()
