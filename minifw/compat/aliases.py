"""Making `torch` and `torchvision` modules that offer minifw's names."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import minifw
from minifw.compat import version
from minifw.core import missing
from minifw.core.pytorch_paths import HOMES, Alias, home_of, in_pytorch

_VERSIONS = {"": version.REPORTED, "vision": version.REPORTED_FOR_VISION}


class _Refuser:
    """Explains each module under `torch` that is not in `sys.modules`, and so does not exist."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if name.startswith(("torch.", "torchvision.")):
            parent, _, child = name.rpartition(".")
            raise ModuleNotFoundError(
                missing.explain(parent, sys.modules[parent], child), name=name
            )


def install() -> None:
    """From now on, `torch` offers minifw's names, and `torchvision` those of `minifw.vision`.

    This holds for the process, and for those that `multiprocessing` starts from it.
    """
    if _Refuser in sys.meta_path:
        return
    if hasattr(sys.modules.get("torch"), "Tensor"):
        raise RuntimeError(
            "install: PyTorch has been imported already; call this first, in a new process"
        )
    home_of("distributed")  # a rank finds its variables set, whatever it imports
    for path in HOMES:
        own = (
            {"__version__": _VERSIONS[path], "__file__": minifw.__file__}
            if path in _VERSIONS
            else {}
        )
        sys.modules[in_pytorch(path)] = Alias(in_pytorch(path), path, **own)
    sys.meta_path.insert(0, _Refuser)
    sys.path.insert(1, str(Path(__file__).with_name("stand_ins")))
