"""The one exception that a user's input can raise, and the wording that messages share."""

from collections.abc import Iterable
from difflib import get_close_matches
from os import PathLike
from types import NoneType
from typing import Any, get_args

_READERS = {
    "Volume": "read_volume",
    "EchoSeries": "read_echoes",
    "Settings": "io.read_settings",
    "Decisions": "io.read_decisions",
}
_MOST_NAMED = 6


class InputError(ValueError):
    """Input was refused. The message says what arrived, what was needed and what to do.

    Parameters
    ----------
    message : str
        One line.
    lungs : Volume, optional
        The lung mask that was refused, so that an editor can show what is to be corrected.
    """

    def __init__(self, message: str, *, lungs: Any = None) -> None:
        super().__init__(message)
        self.lungs = lungs


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Make the error for a misspelt name.

    Parameters
    ----------
    kind : str
        What was being named, such as "setting".
    name : str
        The name that was given.
    known : iterable of str
        The names that exist.

    Returns
    -------
    InputError
        It offers the nearest known name, or else all of them.
    """
    choices = sorted(known)
    nearest = get_close_matches(name.lower(), choices, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."
    return InputError(f"Unknown {kind} {name!r}. {hint}")


def _public_name(kind: type) -> str:
    package = kind.__module__.split(".")[1:2]
    return f"{package[0]}.{kind.__name__}" if package in (["lung"], ["liver"]) else kind.__name__


def check_type(name: str, value: object, kind: Any) -> None:
    """Refuse an argument of the wrong class, such as a path in place of what the file holds.

    Parameters
    ----------
    name : str
        The argument's name, for the message.
    value : object
        What was given.
    kind : type or union of types
        What is needed.
    """
    if isinstance(value, kind):
        return
    needed = next(one for one in get_args(kind) or (kind,) if one is not NoneType)
    reader = _READERS.get(needed.__name__) if isinstance(value, str | PathLike) else None
    raise InputError(
        f"The argument {name} is of type {_public_name(type(value))}, and must be of type "
        f"{_public_name(needed)}." + (f" Read the file with parenchyma.{reader} first." if reader else "")
    )


def as_list(given: object, name: str) -> list[Any]:
    """Refuse a single value where several are needed, so that text is not taken letter by letter.

    Parameters
    ----------
    given : object
        The argument.
    name : str
        The argument's name, for the message.

    Returns
    -------
    list
        Its items.
    """
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"{name} must be a list, but got {given!r:.60}. Put a single one in brackets.")
    return list(given)


def some(names: Iterable[str]) -> str:
    """List the first six names for a message.

    Parameters
    ----------
    names : iterable of str
        The names.

    Returns
    -------
    str
        The names with commas between them, and how many more there are.
    """
    names = list(names)
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def counted(count: int, noun: str) -> str:
    """Put a count before a noun.

    Parameters
    ----------
    count : int
        How many there are.
    noun : str
        The singular, whose plural must end in a plain "s".

    Returns
    -------
    str
        Such as "1 case" or "2 cases".
    """
    return f"{count} {noun}{'s' * (count != 1)}"
