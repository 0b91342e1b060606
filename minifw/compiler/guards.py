"""The test that places in Python's objects still hold what they held."""

from __future__ import annotations

import contextlib
import operator
import types
from collections.abc import Callable, Collection
from typing import Any

NUMBERS = frozenset((bool, int, float, complex, str, bytes, types.NoneType, types.EllipsisType))


def _is_same(now: Any, then: Any) -> bool:
    """A number that is assigned again is another object."""
    if now is then or type(now) is not type(then):
        return now is then
    if type(now) is tuple:
        return len(now) == len(then) and all(map(_is_same, now, then))
    return type(now) in NUMBERS and repr(now) == repr(then)


class Items(list[Any]):
    """What a container has held."""


def _are_same(now: Collection[Any], then: Items) -> bool:
    if len(now) != len(then):
        return False
    return all(map(operator.is_, now, then)) or all(map(_is_same, now, then))


def contents(read: Callable[[], Any]) -> Any:
    """What a slot or a cell holds, or if it is empty, the reader itself."""
    try:
        return read()
    except (AttributeError, ValueError):
        return read


class Guards:
    """Places in Python's objects, with what each has held. They are tested in generated code."""

    def __init__(self) -> None:
        self._scope: dict[str, Any] = {"contents": contents, "__name__": __name__}
        self._guards: list[tuple[str, Any, str]] = []  # an expression, its value, and a name
        self._test: Any = None

    def add(self, form: str, holder: Any, value: Any, name: str) -> None:
        """`form` is an expression, in which `$` stands for the holder."""
        self._scope[key := f"o{id(holder)}"] = holder
        self._guards.append((form.replace("$", key, 1), value, name))

    def __len__(self) -> int:
        """How many values are compared."""
        return sum(len(value) if type(value) is Items else 1 for _, value, _ in self._guards)

    def _compiled(self) -> Callable[[], bool]:
        tests = ["True"]
        for k, (expression, value, _) in enumerate(self._guards):
            self._scope[f"v{k}"] = value
            if type(value) is Items:
                tests.append(f"same_items({expression}, v{k})")
            elif expression.startswith("len("):
                tests.append(f"{expression} == {value}")
            elif type(value) in NUMBERS - {bool, types.NoneType} or type(value) is tuple:
                tests.append(f"((x := {expression}) is v{k} or same(x, v{k}))")
            else:
                tests.append(f"{expression} is v{k}")
        self._scope |= {"same": _is_same, "same_items": _are_same}
        test: Callable[[], bool] = eval(f"lambda: {' and '.join(tests)}", self._scope)
        return test

    def hold(self) -> bool:
        """Whether all is as it was."""
        self._test = self._test or self._compiled()
        try:
            return bool(self._test())
        except (AttributeError, LookupError, ValueError):  # it has been deleted
            return False

    def first_change(self) -> str:
        """The name of something that is not as it was."""
        for expression, then, name in self._guards:
            with contextlib.suppress(AttributeError, LookupError, ValueError):
                now = eval(expression, self._scope)
                if _are_same(now, then) if type(then) is Items else _is_same(now, then):
                    continue
            return name
        return ""
