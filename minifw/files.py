"""Writing a file so that no failure leaves half of it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` in one step once it is whole and on the disk."""
    # A pipe or a device is not to be swapped, and `open` explains a path that names no file.
    if (os.path.exists(path) and not os.path.isfile(path)) or not os.path.basename(path):
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))  # a link goes on pointing to the new contents
    partial = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            if target.exists():
                os.close(os.open(path, os.O_WRONLY))  # a rename would ignore write protection
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        if error.filename == str(partial):
            error.filename = os.fspath(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
