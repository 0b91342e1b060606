"""CIFAR's batches, which are pickles, read without running anything that they name."""

from pathlib import Path
from typing import Any

from minifw.serialization.safe_unpickler import unpickle


def read_fields(path: Path, *keys: str) -> list[Any]:
    """The values of these keys in a pickled dict."""
    contents = path.read_bytes()
    try:
        fields = unpickle(contents)
        return [fields[key] for key in keys]
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise RuntimeError(
            f"{path}: is damaged or truncated, or is no CIFAR file ({error}); "
            "delete it, and pass download=True"
        ) from None
