"""Finding the classes and the files of a folder of images, among what programs leave there."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

# What macOS, Windows, Linux, Python and storage servers keep among a user's files.
_LITTER = {
    "#recycle", "#snapshot", "$recycle.bin", ".ds_store", "@eadir", "@recycle", "__macosx",
    "__pycache__", "desktop.ini", "lost+found", "system volume information", "thumbs.db",
}  # fmt: skip
_OTHER_IMAGES = (".avif", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jxl")


def _is_litter(name: str) -> bool:
    return name.startswith("._") or name.lower() in _LITTER


def _own_folders(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith(".") and not _is_litter(name))


def class_names(root: str | os.PathLike[str]) -> list[str]:
    """The sorted names of the folders in `root`, but for hidden ones and litter."""
    return _own_folders(entry.name for entry in Path(root).iterdir() if entry.is_dir())


def _fail(error: OSError) -> None:
    raise error  # `os.walk` would pass over a folder that it cannot read


def _walk(top: str) -> Iterator[tuple[str, list[str]]]:
    for folder, inner, files in os.walk(top, onerror=_fail, followlinks=True):
        inner[:] = _own_folders(inner)
        yield folder, sorted(name for name in files if not _is_litter(name))


def files_below(top: str, is_valid: Callable[[str], bool]) -> list[str]:
    """The paths of the valid files at any depth, sorted by folder and then by name."""
    folders = sorted(_walk(top)) if os.path.isdir(top) else []
    paths = (os.path.join(folder, name) for folder, files in folders for name in files)
    return [path for path in paths if is_valid(path)]


def files_ending_in(top: str, extensions: tuple[str, ...]) -> list[str]:
    """Those `files_below` that are not hidden and have one of the extensions, in any case."""
    paths = files_below(top, lambda path: not os.path.basename(path).startswith("."))
    endings = tuple(extension.lower() for extension in extensions)
    others = tuple(extension for extension in _OTHER_IMAGES if not extension.endswith(endings))
    if missed := [path for path in paths if path.lower().endswith(others)]:
        warnings.warn(
            f"ImageFolder: leaves out {len(missed)} images for their extension, such as "
            f"{missed[0]}; convert them, or choose the files with is_valid_file",
            stacklevel=4,
        )
    return [path for path in paths if path.lower().endswith(endings)]
