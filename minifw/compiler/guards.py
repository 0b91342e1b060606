"""The test that places in Python's objects still hold what they held."""

from __future__ import annotations

import itertools
import operator
import types
from collections.abc import Callable, Collection, Iterator
from typing import Any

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


class Guards:
    """Those with one reader stand together, so that C's loops do all the work of the test."""

    def __init__(self) -> None:
        self._arguments: dict[Any, list[list[Any]]] = {}  # for each reader, in columns
        self._known: dict[Any, list[tuple[Any, str]]] = {None: []}  # values and their names
        self._containers: list[Collection[Any]] = []  # the values of their items are under None
        self._sized: list[Collection[Any]] = []
        self._sizes: list[int] = []
        self._size_names: list[str] = []
        self._values: list[Any] = []

    def add(self, name: str, reader: Callable[..., Any], *args: Any) -> Any:
        """Guard what `reader(*args)` gives, and return that."""
        value = reader(*args)
        columns = self._arguments.setdefault(reader, [[] for _ in args])
        for column, arg in zip(columns, args, strict=True):
            column.append(arg)
        self._known.setdefault(reader, []).append((value, name))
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
            self._known[None] += zip(view, itertools.repeat(name))

    def __len__(self) -> int:
        return len(self._sizes) + sum(map(len, self._known.values()))

    def _read(self) -> Iterator[Any]:
        columns = [map(reader, *columns) for reader, columns in self._arguments.items()]
        return itertools.chain(*self._containers, *columns)

    def hold(self) -> bool:
        """Whether all is as it was. No guard may be added after this."""
        self._values = self._values or [x for each in self._known.values() for x, _ in each]
        try:
            return list(map(len, self._sized)) == self._sizes and (
                all(map(operator.is_, self._read(), self._values))
                or all(map(_is_same, self._read(), self._values))
            )
        except (AttributeError, LookupError, ValueError):  # it has been deleted
            return False

    def first_change(self) -> str:
        """The name of something that is not as it was."""
        for container, size, name in zip(self._sized, self._sizes, self._size_names, strict=True):
            if len(container) != size:
                return name
        values = self._read()
        for then, name in itertools.chain(*self._known.values()):
            try:
                if not _is_same(next(values), then):
                    return name
            except (AttributeError, LookupError, ValueError):
                return name
        return ""
