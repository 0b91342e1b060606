"""`minifw as-torch`, in virtual environments that borrow minifw and NumPy from this one."""

import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest

import minifw


@pytest.fixture
def environment(tmp_path):
    venv.create(tmp_path / "an env")
    (site,) = tmp_path.glob("an env/lib/*/site-packages")
    for package in Path(minifw.__file__).parent, *Path(np.__file__).parents[1].glob("numpy*"):
        (site / package.name).symlink_to(package)

    (site / "README").touch()  # pip does not look into links, and would find the folder empty
    (info := site / "jinja2-3.dist-info").mkdir()  # the stand-in asks for it, and there is no index
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: jinja2\nVersion: 3\n")

    def python(*arguments):
        command = [tmp_path / "an env/bin/python", *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)

    return python, site


def pip(site, *arguments):
    command = [sys.executable, "-m", "pip", "--python", site.parents[2] / "bin/python"]
    subprocess.run([*command, *arguments], check=True)


PROGRAM = """
import importlib.metadata, importlib.util, subprocess, sys
probes = [importlib.util.find_spec(name) is not None for name in ("torch", "torchvision")]
from torchvision.transforms import Compose
import torch.nn.functional as F, torch
print(*probes, importlib.metadata.version("torch"), F.relu(torch.ones(1, dtype=torch.int8)))
subprocess.run([sys.executable, "-c", "from torch.nn import ReLU; print(ReLU.__module__[:6])"])
"""


def test_plain_python_then_uses_minifw_until_pip_undoes_it(environment):
    python, site = environment
    before = set(site.iterdir())
    assert [python("-m", "minifw", "as-torch").returncode for _ in range(2)] == [0, 0]
    assert sorted(python("-c", PROGRAM).stdout.splitlines()) == [
        "True False 2.13.0+minifw tensor([1], dtype=torch.int8)",
        "minifw",
    ]
    pip(site, "install", "--no-index", "torch==2.13.0")
    pip(site, "uninstall", "--yes", "torch")
    assert not (site.parents[2] / "pip.conf").exists()
    assert {entry for entry in site.iterdir() if entry.name != "__pycache__"} == before
    assert "No module named 'torch'" in python("-c", "import torch").stderr


def test_pip_takes_an_older_library_rather_than_a_newer_pytorch(environment, tmp_path, monkeypatch):
    python, site = environment
    monkeypatch.delenv("PIP_CONSTRAINT", raising=False)
    releases = ("torch", 3, "seer"), ("seer", 2, "torch==3"), ("seer", 1, "torch<3")
    for name, version, need in releases:
        info = f"{name}-{version}.dist-info"
        facts = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nRequires-Dist: {need}\n"
        with zipfile.ZipFile(tmp_path / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{info}/METADATA", facts)
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
    python("-m", "minifw", "as-torch")
    pip(site, "install", "--no-index", "--find-links", tmp_path, "seer")
    installed = {folder.stem for folder in site.glob("[st]*.dist-info")}
    assert installed == {"seer-1", "torch-2.13.0+minifw"}


def test_it_leaves_the_users_own_settings_for_pip(environment):
    python, site = environment
    (config := site.parents[2] / "pip.conf").write_text("[global]\n")
    assert "add torch==2.13.0+minifw to each" in python("-m", "minifw", "as-torch").stderr
    pip(site, "uninstall", "--yes", "torch")
    assert config.read_text() == "[global]\n"


def test_it_refuses_where_pytorch_is_installed(environment):
    python, site = environment
    (site / "torch").mkdir()
    (site / "torch/__init__.py").touch()
    before, done = set(site.iterdir()), python("-m", "minifw", "as-torch")
    assert (done.returncode, set(site.iterdir())) == (1, before)
    assert "PyTorch is installed" in done.stderr


def test_it_refuses_outside_a_virtual_environment(environment):
    python, site = environment
    outside = "import sys, minifw.__main__ as m; sys.base_prefix = sys.prefix; m.main(['as-torch'])"
    assert "not in a virtual environment" in python("-c", outside).stderr
    assert not (site / "torch.py").exists()
