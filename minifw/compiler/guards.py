"""The test that places in Python's objects still hold what they held."""

from __future__ import annotations

import functools
import itertools
import operator
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from minifw.backends import native

NUMBERS = frozenset((bool, int, float, complex, str, bytes, types.NoneType, types.EllipsisType))


def _is_same(now: Any, then: Any) -> bool:
    """A number that is assigned again is another object."""
    if now is then or type(now) is not type(then):
        return now is then
    if type(now) is tuple:
        return len(now) == len(then) and all(map(_is_same, now, then))
    return type(now) in NUMBERS and repr(now) == repr(then)


def contents(read: Callable[[], Any]) -> Any:
    """What a slot, a cell or a context variable holds, or if it is empty, the reader itself."""
    try:
        return read()
    except (AttributeError, LookupError, ValueError):
        return read


def _all_unchanged(readings: Iterable[Any], values: Iterable[Any]) -> bool:
    return all(map(operator.is_, itertools.starmap(operator.call, readings), values))


class Guards:
    """Each kind stands in lists of its own, so that loops in C do all the work of the test."""

    def __init__(self) -> None:
        self._readings: list[tuple[Any, ...]] = []  # each is a reader and its arguments
        self._values: list[Any] = []
        self._containers: list[Collection[Any]] = []
        self._items: list[Any] = []
        self._sized: list[Collection[Any]] = []
        self._sizes: list[int] = []
        self._value_names: list[str] = []
        self._item_names: list[str] = []
        self._size_names: list[str] = []

    def add(self, name: str, reader: Callable[..., Any], *args: Any) -> Any:
        """Guard what `reader(*args)` gives, and return that."""
        self._values.append(value := reader(*args))
        self._readings.append((reader, *args))
        self._value_names.append(name)
        return value

    def add_size(self, name: str, container: Collection[Any]) -> None:
        """Guard how many items it has."""
        self._sized.append(container)
        self._sizes.append(len(container))
        self._size_names.append(name)

    def add_items(self, name: str, *views: Collection[Any]) -> None:
        """Guard the items of a container, or those of a dict's views, and their order."""
        self.add_size(name, views[0])
        for view in filter(len, views):
            self._containers.append(view)
            self._items += view
            self._item_names += [name] * len(view)

    def __len__(self) -> int:
        return len(self._sizes) + len(self._items) + len(self._values)

    @functools.cached_property
    def _are_unchanged(self) -> Callable[[], bool]:
        test = native.kernels.get("all_unchanged", _all_unchanged)
        return functools.partial(test, tuple(self._readings), tuple(self._values))

    def _read(self) -> Iterator[Any]:
        return itertools.chain(*self._containers, itertools.starmap(operator.call, self._readings))

    def hold(self) -> bool:
        """Whether all is as it was. No guard may be added after this."""
        try:
            if list(map(len, self._sized)) != self._sizes:
                return False
            items = itertools.chain.from_iterable(self._containers)
            is_identical = all(map(operator.is_, items, self._items)) and self._are_unchanged()
            return is_identical or all(map(_is_same, self._read(), self._items + self._values))
        except (AttributeError, LookupError, ValueError):  # it has been deleted
            return False

    def first_change(self) -> str:
        """The name of something that is not as it was."""
        for container, size, name in zip(self._sized, self._sizes, self._size_names, strict=True):
            if len(container) != size:
                return name
        values, names = self._read(), self._item_names + self._value_names
        for then, name in zip(self._items + self._values, names, strict=True):
            try:
                if not _is_same(next(values), then):
                    return name
            except (AttributeError, LookupError, ValueError):
                return name
        return ""
