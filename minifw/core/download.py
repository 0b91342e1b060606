"""Fetching a file, which appears whole and with the right checksum, or not at all."""

import hashlib
import urllib.request
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from tqdm import tqdm

from minifw.core.files import replacing

_TIMEOUT = 30  # seconds of silence, after which a server is given up


def is_intact(path: Path, algorithm: str, checksum: str) -> bool:
    """Whether the file is there, and its checksum begins with that one."""
    if not (checksum and path.is_file()):
        return path.is_file()
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest().startswith(checksum)


def _opened(url: str) -> Any:
    # Some hosts turn away urllib's own name.
    request = urllib.request.Request(url, headers={"User-Agent": "minifw"})
    try:
        return urllib.request.urlopen(request, timeout=_TIMEOUT)
    except HTTPError as error:
        error.close()  # it holds the connection
        raise


def fetch(url: str, path: Path, algorithm: str, checksum: str, progress: bool = True) -> None:
    """Write what the URL gives to `path`, if its checksum begins with that one."""
    digest, received = hashlib.new(algorithm), 0
    with _opened(url) as response, replacing(path) as file:
        size = getattr(response, "length", None)  # only HTTP tells
        with tqdm(
            desc=path.name, total=size, unit="B", unit_scale=True, disable=not progress
        ) as bar:
            while block := response.read(1 << 16):
                received += file.write(block)
                digest.update(block)
                bar.update(len(block))
        if size is not None and received < size:
            raise OSError(f"the connection ended after {received} of {size} bytes")
        if not (found := digest.hexdigest()).startswith(checksum):
            raise RuntimeError(
                f"invalid hash value for {path.name}: "
                f"its {algorithm.upper()} checksum is {found}, but should be {checksum}"
            )
