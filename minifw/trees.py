"""Values that are nested in containers, or in the attributes of objects."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from typing import Any


def parts_of(tree: Any) -> dict[Any, Any]:
    """The items of a container by their keys, or the attributes of an object by their names."""
    if isinstance(tree, (dict, list, tuple)):
        return dict(tree.items() if isinstance(tree, dict) else enumerate(tree))
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    return {} if callable(tree) else dict(getattr(tree, "__dict__", {}))


def with_parts(tree: Any, parts: dict[Any, Any]) -> Any:
    """A container or an object like `tree`, in which those of its parts are replaced."""
    if not parts:
        return tree
    if isinstance(tree, tuple):
        return getattr(tree, "_make", type(tree))([parts.get(k, v) for k, v in enumerate(tree)])
    changed = copy.copy(tree)
    put = type(tree).__setitem__ if isinstance(tree, (dict, list)) else object.__setattr__
    for key, part in parts.items():
        put(changed, key, part)
    return changed


def replaced(tree: Any, kind: type, new: Callable[[Any], Any], within: tuple[int, ...] = ()) -> Any:
    """The tree with `new(leaf)` for each leaf of that kind. What has no new leaf is not copied."""
    if isinstance(tree, kind):
        return new(tree)
    parts = {} if id(tree) in within else parts_of(tree)
    others = {key: replaced(part, kind, new, (*within, id(tree))) for key, part in parts.items()}
    return with_parts(tree, {key: part for key, part in others.items() if part is not parts[key]})


def leaves(tree: Any, kind: type) -> list[Any]:
    """The leaves of that kind, in the order in which `replaced` comes to them."""
    found: list[Any] = []

    def note(leaf: Any) -> Any:
        found.append(leaf)
        return leaf

    replaced(tree, kind, note)
    return found
