"""Values that are nested in containers, or in the attributes of objects."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

_CONTAINERS = (dict, list, tuple)


def parts_of(tree: Any) -> dict[Any, Any]:
    """The items of a container by their keys, or the attributes of an object by their names."""
    if isinstance(tree, _CONTAINERS):
        return dict(tree.items() if isinstance(tree, dict) else enumerate(tree))
    if dataclasses.is_dataclass(type(tree)):
        return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    return dict(getattr(tree, "__dict__", {}))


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


def replaced(tree: Any, kind: type, new: Callable[[Any], Any]) -> Any:
    """The tree with `new(leaf)` for each leaf of that kind. What has no new leaf is not copied.

    It looks within containers and dataclasses, and within another object if that is the whole tree.
    """
    seen: dict[int, tuple[Any, Any]] = {}  # by id: a branch, and what it has become

    def visit(node: Any) -> Any:
        if isinstance(node, kind):
            return new(node)
        is_branch = isinstance(node, _CONTAINERS) or dataclasses.is_dataclass(type(node))
        if id(node) not in seen and (is_branch or (node is tree and not callable(node))):
            seen[id(node)], parts = (node, node), parts_of(node)
            others = {key: visit(part) for key, part in parts.items()}
            changes = {key: part for key, part in others.items() if part is not parts[key]}
            seen[id(node)] = node, with_parts(node, changes)
        return seen.get(id(node), (node, node))[1]

    return visit(tree)


def leaves(tree: Any, kind: type) -> list[Any]:
    """The leaves of that kind, in the order in which `replaced` comes to them."""
    found: list[Any] = []

    def note(leaf: Any) -> Any:
        found.append(leaf)
        return leaf

    replaced(tree, kind, note)
    return found
