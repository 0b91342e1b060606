"""Finds ops by name. A family is imported when one of its ops is first asked for.

`families.txt`, which `docs/tools/generate.py` writes, says which family declares which names.
"""

import importlib
import os
from collections.abc import Callable
from typing import Any

from minifw.ops.registry import EXPORTS


class Namespace:
    """The ops of `minifw`, of `Tensor`, or of another of the registry's namespaces."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.family_of: dict[str, str] = {}

    def find(self, name: str) -> Callable[..., Any]:
        """The op of that name."""
        importlib.import_module(self.family_of[name])
        return EXPORTS[self.name][name]


NAMESPACES = {name: Namespace(name) for name in EXPORTS}

with open(os.path.join(os.path.dirname(__file__), "families.txt")) as _file:
    for _family, _namespace, *_names in map(str.split, _file):
        NAMESPACES[_namespace].family_of.update(dict.fromkeys(_names, _family))


def load_all() -> None:
    """Import every family, so that the registry is complete."""
    for namespace in NAMESPACES.values():
        for name in namespace.family_of:
            namespace.find(name)
