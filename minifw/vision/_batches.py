"""CIFAR's batches, which are pickles, read without running anything that they name."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

# Stand-ins for the names in a pickled array. They can make arrays of bytes and nothing else,
# whereas the real `ndarray` would take a file's bytes for pointers to objects.
_ALLOWED = {
    "numpy.ndarray": None,
    "numpy.dtype": lambda code, *_: np.dtype({"u1": np.uint8}[code], copy=True),
    "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0, np.uint8),
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        known_as = f"{module}.{name}".replace("numpy._core.", "numpy.core.")
        if known_as not in _ALLOWED:
            raise pickle.UnpicklingError(f"it names {module}.{name}, but may hold only arrays")
        return _ALLOWED[known_as]


def read_fields(path: Path, *keys: str) -> list[Any]:
    """The values of these keys in a pickled dict."""
    with path.open("rb") as file:
        try:
            fields = _ArrayUnpickler(file, encoding="latin1").load()  # Python 2 wrote them
            return [fields[key] for key in keys]
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise RuntimeError(
                f"{path}: is damaged, or is no CIFAR file ({error!r}); "
                "delete it, and pass download=True"
            ) from None
