"""Fetching and unpacking archives. What is written appears whole, or not at all."""

import gzip
import http.client
import shutil
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from minifw.core.download import fetch, is_intact
from minifw.core.files import replacing


def download(urls: Sequence[str], path: Path, md5: str) -> None:
    """Fetch `path` from the first URL that gives this checksum, unless it has it already."""
    if is_intact(path, "md5", md5):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    failures = ""
    for url in urls:
        try:
            return fetch(url, path, "md5", md5)
        except (OSError, RuntimeError, http.client.HTTPException) as error:
            failures += f"\n  {url}: {error}"
    raise RuntimeError(f"cannot download {path.name}; try again, or put it at {path}{failures}")


def gunzip(archive: Path) -> None:
    """Decompress `name.gz` into `name`."""
    with gzip.open(archive) as packed, replacing(archive.with_suffix("")) as file:
        shutil.copyfileobj(packed, file)


def untar(archive: Path, folder: Path) -> None:
    """Unpack the archive's top folder of that name. No member can land outside it."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        try:
            with tarfile.open(archive) as tar:
                tar.extractall(scratch, filter="data")
        except (tarfile.TarError, EOFError) as error:
            raise RuntimeError(f"{archive}: cannot be unpacked: {error}") from None
        unpacked = Path(scratch, folder.name)
        if folder.is_dir():  # it lacks some files, and may hold others that are the user's
            for file in list(unpacked.iterdir()):
                file.replace(folder / file.name)
        else:
            unpacked.rename(folder)
