import ast
import re
import runpy
from pathlib import Path

import pytest

import parenchyma as pa

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_tables_of_settings_and_flags_are_current():
    pages = runpy.run_path(str(ROOT / "docs" / "build_reference.py"))["pages_with_tables"]()
    stale = [page.name for page, text in pages.items() if text != page.read_text(encoding="utf-8")]
    assert not stale, "run python docs/build_reference.py"


@pytest.mark.parametrize("kind", [pa.lung.Settings, pa.liver.Settings])
def test_help_explains_every_setting(kind):
    assert set(re.findall(r"^(\w+) : ", kind.__doc__, re.MULTILINE)) == set(kind.names())


def public_definitions(parent):
    for node in parent.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_"):
            if "overload" not in map(ast.unparse, node.decorator_list):
                yield node
            if isinstance(node, ast.ClassDef):
                yield from public_definitions(node)


def undocumented(node):
    text = ast.get_docstring(node)
    if any(ast.unparse(decorator).endswith(".setter") for decorator in node.decorator_list):
        return []
    if not text:
        return ["docstring"]
    if isinstance(node, ast.ClassDef):
        return []
    names = {argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)}
    listed = re.findall(r"^\S.*?(?= :|$)", text.partition("Parameters\n---")[2], re.MULTILINE)
    return sorted(names - {"self", "cls"} - set(re.findall(r"\w+", " ".join(listed))))


def test_public_functions_document_their_parameters():
    missing = {
        f"{path.relative_to(ROOT)}: {node.name}": lacks
        for path in (ROOT / "lib").rglob("*.py")
        for node in public_definitions(ast.parse(path.read_text(encoding="utf-8")))
        if (lacks := undocumented(node))
    }
    assert missing == {}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8"))
    targets = [(page.parent / (path or page.name), anchor) for path, anchor in links]
    assert [path for path, _ in targets if not path.exists()] == []
    assert [(path.name, anchor) for path, anchor in targets if anchor and anchor not in anchors(path)] == []


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(
        r"^.*uv run pytest$", (ROOT / "README.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    assert command in (ROOT / ".ci" / "run").read_text(encoding="utf-8").splitlines()
