"""Each job prints on minifw, where PyTorch is not installed, what it prints on PyTorch.

The jobs of a folder run in an environment that has the requirements of the same name.
"""

import fcntl
import hashlib
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import minifw

HERE = Path(__file__).parent
JOBS = sorted(HERE.glob("jobs/*/*.py"))

# The libraries go after the oracle's own packages. The usual torchvision is built for CUDA, and a
# PyTorch that is not can import it only once the operators that it expects have been declared.
ON_PYTORCH = """
import runpy, sys, torch
libraries, job = sys.argv[1:]
sys.path.append(libraries)
if torch.version.cuda is None:
    for name in "nms", "qnms":
        torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
sys.argv = [job]
runpy.run_path(job, run_name="__main__")
"""

pytestmark = pytest.mark.libraries


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr[-5000:]
    return done.stdout


def environment(cache, kind):
    """A virtual environment that is set up as a user's would be: `as-torch`, and then pip."""
    pins = "".join(file.read_text() for file in sorted(HERE.glob("*.txt"))) + minifw.__file__
    root = cache / f"{kind}-{hashlib.sha256(pins.encode()).hexdigest()[:8]}"
    python = root / "bin" / "python"
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (root / "ready").exists():
            venv.create(root, clear=True, with_pip=True)
            (site,) = root.glob("lib/*/site-packages")
            (site / "minifw.pth").write_text(str(Path(minifw.__file__).parents[1]))
            run(python, "-m", "pip", "install", "numpy", "ml_dtypes", "tqdm")
            run(python, "-m", "minifw", "as-torch")
            run(python, "-m", "pip", "install", "-r", HERE / f"{kind}.txt")
            assert not (site / "torch").exists(), "pip has pulled in PyTorch"
            (root / "ready").touch()
    return python, next(root.glob("lib/*/site-packages"))


def leaves(value, path=""):
    if not isinstance(value, (dict, list)):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in leaves(item, f"{path}/{key}").items()}


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.stem)
def test_a_job_agrees_with_pytorch(job, torch, pytestconfig, tmp_path_factory):
    python, site = environment(pytestconfig.cache.mkdir("libraries"), job.parent.name)
    variables = os.environ | {"PYTHONPATH": str(HERE / "jobs")}

    def results(*command):
        output = run(*command, cwd=tmp_path_factory.mktemp(job.stem), env=variables)
        return leaves(json.loads(output.splitlines()[-1]))

    expected = results(sys.executable, "-c", ON_PYTORCH, site, job)
    floats = {path: value for path, value in expected.items() if isinstance(value, float)}
    expected |= {k: pytest.approx(v, rel=1e-3, abs=1e-4, nan_ok=True) for k, v in floats.items()}
    assert results(python, job) == expected
