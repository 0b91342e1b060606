"""Fetching and unpacking archives. What is written appears whole, or not at all."""

import gzip
import hashlib
import http.client
import shutil
import tarfile
import tempfile
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from minifw.core.files import replacing

_TIMEOUT = 30  # seconds of silence, after which the next mirror gets its turn


def download(urls: Sequence[str], path: Path, md5: str) -> None:
    """Fetch `path` from the first URL that gives this checksum, unless it has it already."""
    if path.is_file():
        with path.open("rb") as file:
            if hashlib.file_digest(file, "md5").hexdigest() == md5:
                return
    path.parent.mkdir(parents=True, exist_ok=True)
    failures = ""
    for url in urls:
        try:
            return _fetch(url, path, md5)
        except (OSError, http.client.HTTPException) as error:
            failures += f"\n  {url}: {error}"
    raise RuntimeError(f"cannot download {path.name}; try again, or put it at {path}{failures}")


def _fetch(url: str, path: Path, md5: str) -> None:
    digest, received = hashlib.md5(), 0
    with urllib.request.urlopen(url, timeout=_TIMEOUT) as response, replacing(path) as file:
        size = response.length
        with tqdm(desc=path.name, total=size, unit="B", unit_scale=True) as progress:
            while block := response.read(1 << 16):
                received += file.write(block)
                digest.update(block)
                progress.update(len(block))
        if size is not None and received < size:
            raise OSError(f"the connection ended after {received} of {size} bytes")
        if digest.hexdigest() != md5:
            raise OSError(f"its MD5 checksum is {digest.hexdigest()}, but should be {md5}")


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
