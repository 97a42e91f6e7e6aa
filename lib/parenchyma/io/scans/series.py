"""Sorting stored images into series, and choosing the one that was meant."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from parenchyma.errors import InputError
from parenchyma.io.scans.headers import StoredImage, number

Item = TypeVar("Item")
Choice = str | int | Iterable[str | int] | None
_MOST_LISTED = 20


@dataclass(frozen=True)
class Series:
    """The images of one acquisition.

    Attributes
    ----------
    label : str
        What `series=` chooses it by: the series number, or else the file's or variable's name.
    images : list of StoredImage
        Its slices and echoes, in no particular order.
    """

    label: str
    images: list[StoredImage]

    @property
    def echo_times_ms(self) -> set[float]:
        """Its distinct echo times, to 0.01 ms."""
        return {round(time, 2) for image in self.images if (time := image.header.echo_time_ms)}

    def _answers_to(self, choice: str) -> bool:
        first = self.images[0]
        names = (self.label, first.header.series_number, first.header.description, first.stem)
        return choice.casefold() in {name.casefold() for name in names if name}

    def __str__(self) -> str:
        header, echoes = self.images[0].header, len(self.echo_times_ms)
        facts = (
            header.description and repr(header.description),
            header.nucleus,
            f"{len(self.images)} of {' x '.join(str(n) for n in self.images[0].grid.shape if n > 1)}",
            f"{echoes} echoes" if echoes > 1 else "",
        )
        return f"{self.label} ({', '.join(filter(None, facts))})"


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Group items that need not be sorted.

    Parameters
    ----------
    items : iterable
        The items.
    key : callable
        Gives the value that a group has in common.

    Returns
    -------
    list of list
        The groups, in order of first appearance.
    """
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def sort_into_series(images: list[StoredImage]) -> list[Series]:
    """Sort images into series, and leave out all but the magnitude images.

    Parameters
    ----------
    images : list of StoredImage
        Everything that was found.

    Returns
    -------
    list of Series
        In an order that does not depend on the names of DICOM files.
    """
    magnitudes = [image for image in _without_met_counts(images) if image.header.magnitude]
    if not magnitudes:
        raise InputError(
            "The input holds only phase, real or imaginary images, localisers or maps made by the scanner. "
            "Give the magnitude images."
        )
    return _labelled(
        [
            _originals(group)
            for named in grouped(magnitudes, lambda image: image.stem)
            for group in ([named] if named[0].stem else _dicom_series(named))
        ]
    )


def _without_met_counts(images: list[StoredImage]) -> Iterator[StoredImage]:
    """A count covers phase images, echoes and stacks too. Where those together meet it, it says no more."""
    for group in grouped(images, lambda image: image.header.series_number):
        header = group[0].header
        count = header.slice_count or header.image_count
        if count == (len(set(map(_position, group))) if header.slice_count else len(group)):
            for image in group:
                yield replace(image, header=replace(image.header, image_count=None, slice_count=None))
        else:
            yield from group


def _one_for_each_echo(found: list[Series]) -> list[Series]:
    """Multi-echo series split up, so that one echo can be chosen as a volume."""
    split = []
    for series in found:
        if len(series.echo_times_ms) < 2:
            split.append(series)
            continue
        timed = sorted((i for i in series.images if i.header.echo_time_ms), key=_echo_time)
        echoes = grouped(timed, _echo_time)
        split += [Series(f"{series.label}-echo{n}", images) for n, images in enumerate(echoes, 1)]
    return split


def choose_volume(found: list[Series], choice: Choice) -> list[StoredImage]:
    """Choose the series, or the one echo of a series, to read as a volume.

    Parameters
    ----------
    found : list of Series
        The candidates.
    choice : str, int, list or None
        The user's `series`. Without it there must be only one candidate.

    Returns
    -------
    list of StoredImage
        The chosen images.
    """
    return _only(_chosen(_one_for_each_echo(found), choice))


def choose_echoes(found: list[Series], choice: Choice) -> list[StoredImage]:
    """Choose the one multi-echo series, or join the single-echo series of one protocol.

    Parameters
    ----------
    found : list of Series
        The candidates.
    choice : str, int, list or None
        The user's `series`.

    Returns
    -------
    list of StoredImage
        The chosen images, without the scanner's maps.
    """
    chosen = _chosen(found, choice)
    timed = [series for series in chosen if len(series.echo_times_ms) > 1]
    for group in grouped((series for series in chosen if len(series.echo_times_ms) == 1), _protocol):
        timed += _decays(group)
    originals = [series for series in timed if not series.images[0].header.derived]
    untimed = [series for series in chosen if len(series.images) > len(set(map(_position, series.images)))]
    return _without_maps(_only(originals or timed or untimed or chosen))


def _dicom_series(images: list[StoredImage]) -> list[list[StoredImage]]:
    # A UID that covers only one slice says nothing: some exports give each slice its own.
    spanning = {
        group[0].header.series_uid
        for group in grouped(images, lambda image: image.header.series_uid)
        if len(set(map(_position, group))) > 1
    }

    def identity(image: StoredImage) -> Hashable:
        header = image.header
        uid = header.series_uid if header.series_uid in spanning else ""
        return header.series_number, uid, header.visit_key, header.nucleus, image.grid.shape

    return [stack for group in grouped(images, identity) for stack in _parallel(_originals(group))]


def _position(image: StoredImage) -> tuple[float, ...]:
    return tuple(image.grid.affine[:3, 3].round(1))


def _echo_time(image: StoredImage) -> float:
    return round(image.header.echo_time_ms or 0, 2)


def _originals(images: list[StoredImage]) -> list[StoredImage]:
    return [image for image in images if not image.header.derived] or images


def _parallel(images: list[StoredImage]) -> list[list[StoredImage]]:
    """Split by orientation and pixel size, allowing for rounded headers."""
    stacks: list[list[StoredImage]] = []
    for image in images:
        steps = image.grid.affine[:3, 1:3]
        alike = (stack for stack in stacks if np.abs(stack[0].grid.affine[:3, 1:3] - steps).max() < 2e-3)
        if stack := next(alike, None):
            stack.append(image)
        else:
            stacks.append([image])
    return stacks


def _labelled(groups: list[list[StoredImage]]) -> list[Series]:
    def order(series: Series) -> tuple:
        first = series.images[0]
        place = min(map(_position, series.images))
        return len(series.label), series.label, first.stem, place, first.header.series_uid

    found = [Series(g[0].header.series_number or g[0].stem or "unnumbered", g) for g in groups]
    counts, seen = Counter(series.label for series in found), Counter[str]()
    labelled = []
    for series in sorted(found, key=order):
        seen[series.label] += 1
        suffix = f"-part{seen[series.label]}" if counts[series.label] > 1 else ""
        labelled.append(replace(series, label=series.label + suffix))
    return labelled


def _protocol(series: Series) -> Hashable:
    """What separately saved echoes must share, so that only the echo time changes their signal."""
    header, grid = series.images[0].header, series.images[0].grid
    plane = (grid.shape[1:], *grid.affine[:3, 1:3].round(2).flat)
    return plane, header.weighting, header.spin_echo, header.fat_suppressed, header.derived, header.visit_key


def _decays(group: list[Series]) -> list[Series]:
    """Join separately saved echoes. Two scans can share a protocol, and differ in breath-hold and gain."""
    headers = {series.label: series.images[0].header for series in group}
    numbers = {label: number(header.series_number) or 0 for label, header in headers.items()}
    seen = Counter[float | None]()

    def thousands(series: Series) -> Hashable:
        # Siemens XA saves series 5 as 5001, 5002 and so on. Philips' 901 and 1001 are separate scans.
        own = numbers[series.label]
        return own // 1000 if 0 < own % 1000 < 100 and {own - 1, own + 1} & set(numbers.values()) else 0

    def words(series: Series) -> Hashable:
        return re.sub(r"[\d.,]", "", headers[series.label].description)

    def times_seen(series: Series) -> Hashable:
        seen[echo := headers[series.label].echo_number] += 1
        return seen[echo]

    for key in (thousands, words, times_seen):
        decays = [part for part in map(_joined, grouped(group, key)) if len(part.echo_times_ms) > 1]
        if len(decays) > 1 or (decays and key is thousands and any(map(thousands, group))):
            return decays
    return [joined] if len((joined := _joined(group)).echo_times_ms) > 1 else []


def _joined(group: list[Series]) -> Series:
    return Series(",".join(series.label for series in group), [i for series in group for i in series.images])


def _chosen(found: list[Series], choice: Choice) -> list[Series]:
    """The series that answer to one name. Those of several names are joined."""
    if choice is None:
        return [series for series in found if not series.images[0].header.segmentation] or found
    listed = [choice] if isinstance(choice, str) or not isinstance(choice, Iterable) else choice
    text = ",".join(map(str, listed))
    if whole := [series for series in found if series._answers_to(text.strip())]:
        return whole
    names = [name.strip() for name in text.split(",")]
    for name in names:
        if not any(series._answers_to(name) for series in found):
            raise InputError(f"There is no magnitude series {name!r}. Choose from: {_listing(found)}.")
    return [_joined([series for series in found if any(map(series._answers_to, names))])]


def _only(candidates: list[Series]) -> list[StoredImage]:
    if len(candidates) > 1:
        raise several_series(_listing(candidates), candidates[0].label)
    return candidates[0].images


def several_series(listing: str, example: str) -> InputError:
    """Make the error for an input that holds more than one candidate.

    Parameters
    ----------
    listing : str
        The candidates, described.
    example : str
        The label of one of them.

    Returns
    -------
    InputError
        It shows how to choose.
    """
    return InputError(
        f"Several series could be the scan: {listing}. Choose one with series={example!r}, or in a case "
        "with that input's series option, such as gas_series."
    )


def _listing(found: list[Series]) -> str:
    more = f"; and {len(found) - _MOST_LISTED} more" if len(found) > _MOST_LISTED else ""
    return "; ".join(map(str, found[:_MOST_LISTED])) + more


def _without_maps(images: list[StoredImage]) -> list[StoredImage]:
    """Leaves out scanner maps that are marked only by having no echo time among images that have one."""
    timed = [image for image in images if image.header.echo_time_ms]
    times = {i.header.echo_number: i.header.echo_time_ms or 0 for i in timed if i.header.echo_number}
    if len({image.header.echo_time_ms for image in timed}) < 2:
        return images
    for echo in {image.header.echo_number for image in images} - {None, 0, *times}:
        if echo and _leaves_gap(echo, times):
            raise InputError(
                f"Echo {echo:g} has no echo time, though the other echoes have. Put EchoTime back in its "
                "header or sidecar."
            )
    return timed


def _leaves_gap(echo: float, times: dict[float, float]) -> bool:
    if echo + 1 not in times:
        return False
    if echo - 1 not in times:
        return True
    return times[echo + 1] - times[echo - 1] > 1.5 * np.diff(sorted(times.values())).min()
