"""Build what the manual takes from the code. Run `python docs/build_reference.py`.

The tables of settings and flags are rewritten in place, and the API reference goes to docs/api.
"""

import dataclasses
import json
import re
import warnings
from pathlib import Path

import parenchyma as pa
from parenchyma.flags import FLAGS

DOCS = Path(__file__).resolve().parent


def _table(*rows: tuple[str, ...]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def _settings_table(kind: type) -> str:
    defaults = {name: json.dumps(value).strip('"') for name, value in kind().to_dict().items()}
    rows = [
        (f"`{field.name}`", f"`{defaults[field.name]}`", field.metadata["meaning"])
        for field in dataclasses.fields(kind)
    ]
    return _table(("Setting", "Default", "Meaning"), *rows)


def _advice(message: str) -> str:
    """The sentences of a flag's message that need no measurement filled in."""
    return " ".join(sentence for sentence in re.split(r"(?<=\.) ", message) if "{" not in sentence)


def _flags_table() -> str:
    rows = [(f"`{flag.name}`", flag.kind, flag.title, _advice(flag.message)) for flag in FLAGS.values()]
    return _table(("Flag", "Kind", "Meaning", "What to know or do"), *rows)


def pages_with_tables() -> dict[Path, str]:
    """Return the text that each page should have, with the generated tables between their markers."""
    tables = {
        "lung settings": _settings_table(pa.lung.Settings),
        "liver settings": _settings_table(pa.liver.Settings),
        "flags": _flags_table(),
    }
    return {
        page: re.sub(
            r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)",
            lambda found: f"{found[1]}{tables[found[2]]}\n{found[3]}",
            page.read_text(encoding="utf-8"),
            flags=re.DOTALL,
        )
        for page in (DOCS / "settings.md", DOCS / "flags.md")
    }


def build_api(folder: Path) -> None:
    """Write an HTML page for each public package into `folder`."""
    import pdoc

    pdoc.render.configure(docformat="numpy", show_source=False)
    with warnings.catch_warnings():
        # pdoc cannot resolve annotations whose imports are deferred, and shows them as they are written.
        warnings.filterwarnings("ignore", "Error parsing type annotation|Failed to run TYPE_CHECKING")
        pdoc.pdoc("parenchyma", "parenchyma.masks", "parenchyma.flags", output_directory=folder)


if __name__ == "__main__":
    for path, text in pages_with_tables().items():
        path.write_text(text, encoding="utf-8", newline="\n")
    build_api(DOCS / "api")
