"""`minifw as-torch`: installing a distribution named `torch`, which stands in for PyTorch."""

from __future__ import annotations

import importlib.metadata
import os
import sys
import sysconfig
from importlib.machinery import PathFinder
from pathlib import Path

from minifw.compat.aliases import STAND_INS
from minifw.core.slips import warn

_HOOK = "_minifw_as_torch"


def _refuse_if_unsafe(site: Path) -> None:
    if sys.prefix == sys.base_prefix and not Path(sys.prefix, "conda-meta").is_dir():
        raise RuntimeError(
            "this Python is not in a virtual environment, and its other programs may need "
            "PyTorch; make one with `python -m venv`, or use `minifw run`"
        )
    places = [place for place in sys.path if Path(place) != STAND_INS]
    versions = [
        each.version for each in importlib.metadata.distributions(name="torch", path=places)
    ]
    module = PathFinder.find_spec("torch", places)
    is_ours = module is None or module.origin in (None, str(site / "torch.py"))
    if not is_ours or not all(version.endswith("+minifw") for version in versions):
        where = f" at {Path(module.origin).parent}" if module and module.origin else ""
        raise RuntimeError(
            f"PyTorch is installed{where}; run `pip uninstall torch` first, or use `minifw run`"
        )


def _pinning(site: Path, info: str) -> dict[str, str]:
    """Settings without which pip swaps in PyTorch, for a torchvision that asks for a later one."""
    pin = info.removesuffix(".dist-info").replace("-", "==")
    config, constraints = Path(sys.prefix, "pip.conf"), f"{info}/constraints.txt"
    text = f"[install]\nconstraint = {(site / constraints).as_uri()}\n"  # pip splits at spaces
    if config.exists() and config.read_text() != text:
        warn(f"as-torch: {config} is yours; to keep PyTorch out, add {pin} to each `pip install`")
        return {}
    return {constraints: f"{pin}\n", os.path.relpath(config, site): text}


def install_distribution() -> Path:
    """Write the stand-in, with the record by which pip removes it. It returns the folder."""
    site = Path(sysconfig.get_path("purelib"))
    _refuse_if_unsafe(site)
    (info,) = (folder.name for folder in STAND_INS.glob("*.dist-info"))
    copied = f"{info}/METADATA", f"{info}/top_level.txt", "torch.py", f"{_HOOK}.py"
    files = {name: (STAND_INS / name).read_text() for name in copied}
    files |= {f"{_HOOK}.pth": f"import {_HOOK}\n", f"{info}/INSTALLER": "minifw\n"}
    files |= _pinning(site, info)
    # The record goes first, so that pip can remove whatever an interruption leaves.
    record = "".join(f"{name},,\n" for name in (*files, f"{info}/RECORD"))
    (site / info).mkdir(exist_ok=True)
    for name, text in {f"{info}/RECORD": record, **files}.items():
        (site / name).write_text(text)
    return site
