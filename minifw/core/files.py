"""Writing a file so that no failure leaves half of it."""

from __future__ import annotations

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO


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


class WholeWriter:
    """Writes all that it is given. An unbuffered file takes what fits, and tells by its count."""

    def __init__(self, file: Any) -> None:
        self._file, self._count = file, 0

    def write(self, data: bytes) -> int:
        rest = data
        while rest:
            taken = self._file.write(rest)
            if type(taken) is not int and not isinstance(self._file, io.RawIOBase):
                break  # a program's own class need not count
            if not taken:
                raise OSError("the file has stopped taking bytes, so what it holds is incomplete")
            rest = rest[taken:]
        self._count += len(data)
        return len(data)

    def tell(self) -> int:
        return self._count

    def flush(self) -> None:
        if hasattr(self._file, "flush"):
            self._file.flush()
