"""Linear algebra."""

from typing import Any

from minifw.core import former_paths


def __getattr__(name: str) -> Any:
    """Pickles from 0.1.0 name a module of this path."""
    if name not in ("EighResult", "cholesky", "eigh", "eigvalsh", "svdvals"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return former_paths.find("ops.linalg", name)
