"""A case's folder: the names in it, and replacing one result with the next without losing anything.

A result is made in a staging folder and then moved in. A ledger records the hash of each file that was
written here, which tells those files from a user's own and from ones that a user has edited.
"""

import hashlib
import logging
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from parenchyma.errors import InputError
from parenchyma.io.saving import file_digest, json_bytes, unused_name, write_atomically

RESULT, REPORT, THUMBNAIL = "result.json", "report.html", "thumbnail.png"
NOTEBOOK, ERROR = "executed.ipynb", "error.txt"
DECISIONS, REVIEW = "decisions.json", "review.json"
# The subfolder of a study's case that holds its comparison with the baseline.
CHANGE = "change"
MAP_SUFFIX = ".nii.gz"
STAGING_PREFIX = ".staging-"
LEDGER, STUDY_LEDGER = ".parenchyma.json", ".parenchyma-study.json"
_log = logging.getLogger(__name__)


class _Ledger(msgspec.Struct):
    # While files are being replaced, a name has both its old hash and its new one.
    files: dict[str, list[str]] = {}
    fingerprint: str | None = None


def _read_ledger(folder: Path, name: str = LEDGER) -> _Ledger:
    try:
        return msgspec.json.decode((folder / name).read_bytes(), type=_Ledger)
    except (OSError, msgspec.DecodeError):
        return _Ledger()


def is_current(folder: Path, fingerprint: str) -> bool:
    """Tell whether a case can be skipped on a rerun.

    Parameters
    ----------
    folder : Path
        The case's folder.
    fingerprint : str
        A hash of all that the result depends on.

    Returns
    -------
    bool
        True if the folder holds the whole result that was published with that fingerprint.
    """
    ledger = _read_ledger(folder)
    return ledger.fingerprint == fingerprint and all(
        (path := folder / name).is_file()
        # Jupyter saves a notebook that is only looked at.
        and (path.stat().st_size > 0 if name == NOTEBOOK else file_digest(path) in digests)
        for name, digests in ledger.files.items()
    )


def amend(path: Path, content: bytes) -> None:
    """Change one file of a published result, which stays current.

    Parameters
    ----------
    path : Path
        The file, such as a case's report.html.
    content : bytes
        What it is to hold.
    """
    ledger = _read_ledger(path.parent)
    if (digest := file_digest(path)) in ledger.files.get(path.name, []):
        ledger.files[path.name] = [digest, hashlib.sha256(content).hexdigest()]
        write_atomically(path.parent / LEDGER, json_bytes(ledger))
    write_atomically(path, content)


def set_aside(folder: Path, names: Iterable[str], label: str) -> None:
    """Move files into a new subfolder, `<label>.superseded-N`.

    Parameters
    ----------
    folder : Path
        Where they are.
    names : iterable of str
        Their names. Those that are not there are passed over.
    label : str
        What they are, such as "result".
    """
    kept = unused_name(folder / label, "superseded")
    for path in (folder / Path(name).name for name in names):
        if path.is_file():
            kept.mkdir(exist_ok=True)
            path.rename(kept / path.name)


def _lost_its_ledger(folder: Path) -> bool:
    """Whether a result or a failure was copied here without its hidden files."""
    if _read_ledger(folder).files:
        return False
    with suppress(OSError):
        return b'"code_sha256"' in (folder / RESULT).read_bytes()
    return (folder / ERROR).is_file()


def check_inputs_are_safe(inputs: Mapping[str, Path], folder: Path) -> None:
    """Refuse an input that writing the result would replace.

    Parameters
    ----------
    inputs : mapping of Path
        The case's inputs, by role.
    folder : Path
        Where the result will be written.
    """
    written = _read_ledger(folder).files
    for role, path in inputs.items():
        if path.name in written and path.resolve().parent == folder.resolve():
            raise InputError(
                f"The {role} input {path} is one of this case's outputs, and would be replaced. "
                "Copy it to another name and use the copy, or choose another output folder."
            )


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Provide a folder in which to make a result, in a `with` block.

    Parameters
    ----------
    folder : Path
        Where the result will be published.

    Yields
    ------
    Path
        An empty folder on the same disk. It is removed afterwards.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"The output folder {folder} is a file. Choose another folder.")
    home = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    staged = home / f"{STAGING_PREFIX}{uuid.uuid4().hex[:12]}"
    try:
        staged.mkdir()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from None
    try:
        yield staged
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _clear(folder: Path, written: Mapping[str, list[str]], *, keep: bool) -> None:
    kept = unused_name(folder / "result", "superseded") if keep else None
    # result.json goes first, so that what is left can never pass for a whole result.
    for name in sorted(written, key=lambda name: name != RESULT):
        path = folder / Path(name).name
        if not path.is_file():
            continue
        if path.stat().st_size and file_digest(path) not in written[name]:
            path.rename(unused_name(path, "edited"))
        elif kept:
            kept.mkdir(exist_ok=True)
            path.rename(kept / path.name)
        else:
            path.unlink()


def publish(staged: Path, folder: Path, *, fingerprint: str | None = None) -> None:
    """Move the staged files into a case's folder, in place of the last result.

    Other files there are left alone, and an output that was edited is kept under another name. When the
    staged files record a failure, the last result is set aside in a subfolder.

    Parameters
    ----------
    staged : Path
        The folder from `staging`.
    folder : Path
        The case's folder.
    fingerprint : str, optional
        A hash of all that the result depends on, for `is_current`.
    """
    new = {path.name: [file_digest(path)] for path in staged.iterdir() if path.name != LEDGER}
    ledger = json_bytes(_Ledger(new, fingerprint))
    if not folder.exists():
        (staged / LEDGER).write_bytes(ledger)
        folder.parent.mkdir(parents=True, exist_ok=True)
        staged.rename(folder)
        return
    if _lost_its_ledger(folder):
        # Nothing says which of its files were edited, so all are kept.
        maps = sorted(new.keys() - {RESULT, ERROR})
        set_aside(folder, [*maps, REPORT, THUMBNAIL, NOTEBOOK, RESULT, ERROR], "result")
    old = _read_ledger(folder).files
    if foreign := sorted(name for name in new.keys() - old.keys() if (folder / name).exists()):
        raise InputError(
            f"{folder} already holds {', '.join(foreign)}, which parenchyma did not write and will not "
            "replace. Choose another output folder."
        )
    both = {name: old.get(name, []) + new.get(name, []) for name in old | new}
    write_atomically(folder / LEDGER, json_bytes(_Ledger(both)))
    _clear(folder, old, keep=RESULT not in new and (folder / RESULT).exists())
    for name in sorted(new, key=lambda name: name == RESULT):
        (staged / name).replace(folder / name)
    write_atomically(folder / LEDGER, ledger)


def _keep_if_edited(path: Path, ledger: _Ledger, tell: Callable[[str], None]) -> list[str]:
    """The hash of the file if it is as it was written. One that was edited moves to another name."""
    if not path.exists():
        return []
    if (digest := file_digest(path)) in ledger.files.get(path.name, []):
        return [digest]
    kept = path.rename(unused_name(path, "edited"))
    tell(
        f"{path.name} is not as parenchyma wrote it, so it is kept as {kept.name}. Edits to it are not read."
    )
    return []


def _replace_summary_file(path: Path, content: bytes, tell: Callable[[str], None]) -> None:
    ledger = _read_ledger(path.parent, STUDY_LEDGER)
    ledger.files[path.name] = [*_keep_if_edited(path, ledger, tell), hashlib.sha256(content).hexdigest()]
    write_atomically(path.parent / STUDY_LEDGER, json_bytes(ledger))
    write_atomically(path, content)


def write_summary_file(path: Path, content: bytes, tell: Callable[[str], None] = _log.warning) -> Path:
    """Write one of a study's own files. A version that someone has edited is kept under another name.

    Parameters
    ----------
    path : Path
        The file, such as results.csv.
    content : bytes
        What it is to hold.
    tell : callable, optional
        Takes a sentence that says so. By default it is logged as a warning.

    Returns
    -------
    Path
        Where the content went: `<name>.new` beside `path` when a program such as Excel holds that open.
    """
    stand_in = path.with_suffix(f".new{path.suffix}")
    try:
        _replace_summary_file(path, content, tell)
    except PermissionError:
        _replace_summary_file(stand_in, content, tell)
        return stand_in
    # The stand-in is now the older of the two, whatever its name says.
    with suppress(PermissionError):
        ledger = _read_ledger(path.parent, STUDY_LEDGER)
        if stand_in.name in ledger.files and _keep_if_edited(stand_in, ledger, tell):
            stand_in.unlink()
    return path
