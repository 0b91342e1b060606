"""Pillow, which is optional, and so is imported only by what needs it."""

from typing import Any


def pillow() -> Any:
    """The module `PIL.Image`."""
    try:
        import PIL.Image
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "minifw.vision needs Pillow for images; install minifw with its `vision` extra, "
            "or run `pip install Pillow`",
            name="PIL",
        ) from error
    return PIL.Image
