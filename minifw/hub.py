"""Published weights, by way of the cache that PyTorch uses, and models from a `hubconf.py`."""

from __future__ import annotations

import builtins
import contextlib
import io
import os
import re
import runpy
import sys
import zipfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from tqdm import tqdm  # noqa: F401  (libraries import it from here)

from minifw import serialization
from minifw.core.download import fetch, is_intact
from minifw.core.slips import warn
from minifw.core.temporary import swapped
from minifw.serialization.plain_values import TRUST

__all__ = [
    "download_url_to_file", "get_dir", "help", "list", "load", "load_state_dict_from_url",
    "load_url", "set_dir",
]  # fmt: skip

HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")  # as in resnet18-f37072fd.pth
_hub_dir: str | None = None


def _get_torch_home() -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return os.path.expanduser(os.environ.get("TORCH_HOME") or os.path.join(cache, "torch"))


def get_dir() -> str:
    """The cache's folder: `hub` in `$TORCH_HOME`, `$XDG_CACHE_HOME/torch` or `~/.cache/torch`."""
    return _hub_dir or os.path.join(_get_torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Keep the cache in another folder."""
    global _hub_dir
    _hub_dir = os.path.expanduser(d)


def download_url_to_file(
    url: str, dst: str | os.PathLike[str], hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Write `dst` whole or not at all. Its SHA-256 checksum has to begin with `hash_prefix`."""
    fetch(url, Path(dst).expanduser(), "sha256", (hash_prefix or "").lower(), progress)


def load_state_dict_from_url(
    url: str,
    model_dir: str | os.PathLike[str] | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool | None = None,
) -> Any:
    """Load a checkpoint, which is first downloaded unless `model_dir` or the cache has it.

    With `check_hash`, its SHA-256 checksum has to begin with the digits in `name-digits.ext`.
    No code from the file is run, unless `weights_only=False`.
    """
    name = file_name or os.path.basename(urlparse(url).path)
    if name in ("", ".", ".."):
        raise ValueError(f"load_state_dict_from_url: {url} names no file; pass file_name")
    path = Path(model_dir or Path(get_dir(), "checkpoints"), name).expanduser()
    checksum = found[1] if check_hash and (found := HASH_REGEX.search(name)) else ""
    if check_hash and not checksum:
        warn(f"check_hash: {name} cannot be checked, as it is not named like name-1a2b3c4d.pth")
    if is_new := not is_intact(path, "sha256", checksum):
        path.parent.mkdir(parents=True, exist_ok=True)
        download_url_to_file(url, path, checksum, progress)
    try:
        return serialization.load(_unzipped(path), map_location, weights_only=weights_only)
    except (serialization.CheckpointError, zipfile.BadZipFile) as error:
        # A file that is refused for the code in it is sound, and may yet be trusted.
        if is_new and TRUST not in str(error):
            path.unlink()
        raise


load_url = load_state_dict_from_url


def _unzipped(path: Path) -> Path | io.BytesIO:
    """Old checkpoints were published as a zip of one file. A checkpoint's own zip has several."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if len(members := archive.namelist()) == 1:
                return io.BytesIO(archive.read(members[0]))
    return path


class _EntryPoints(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise RuntimeError(f"hub: hubconf.py has no callable {name!r}, only {', '.join(self)}")


@contextlib.contextmanager
def _entry_points(folder: Any, source: str = "local") -> Iterator[_EntryPoints]:
    """The callables in a folder's `hubconf.py`. Within the block they can import from there."""
    if source.lower() != "local" or not (file := Path(folder, "hubconf.py")).is_file():
        raise RuntimeError(
            f"hub: minifw fetches no code from GitHub. Clone {folder}, and pass the folder that "
            'holds its hubconf.py, to hub.load with source="local"'
        )
    with swapped(sys, "path", [os.fspath(folder), *sys.path]):
        names = runpy.run_path(str(file))
        needed = names.get("dependencies", ())
        if absent := [x for x in needed if x not in sys.modules and not find_spec(x)]:
            raise RuntimeError(f"hub: {file} needs {', '.join(absent)}, which cannot be imported")
        yield _EntryPoints({name: value for name, value in names.items() if callable(value)})


def load(
    repo_or_dir: str | os.PathLike[str],
    model: str,
    *args: Any,
    source: str = "github",
    trust_repo: bool | str | None = "check",
    force_reload: bool = False,
    verbose: bool = True,
    skip_validation: bool = False,
    **kwargs: Any,
) -> Any:
    """Call `model(*args, **kwargs)` in a folder's `hubconf.py`, which needs `source="local"`.

    The other options are about GitHub, for which this raises.
    """
    with _entry_points(repo_or_dir, source) as entries:
        return entries[model](*args, **kwargs)


def list(github: str | os.PathLike[str]) -> builtins.list[str]:
    """The models in the `hubconf.py` of a local folder."""
    with _entry_points(github) as entries:
        return sorted(name for name in entries if name[0] != "_")


def help(github: str | os.PathLike[str], model: str) -> str | None:
    """The docstring of a model in the `hubconf.py` of a local folder."""
    with _entry_points(github) as entries:
        return entries[model].__doc__
