"""`minifw run`, and `compat.install`. Each runs in a process of its own, since aliases last."""

import importlib
import operator
import os
import pkgutil
import re
import signal
import struct
from pathlib import Path

import numpy as np
import pytest

import minifw
from minifw.core import missing
from minifw.core.pytorch_paths import HOMES, in_minifw, in_pytorch
from minifw_tests.processes import output_of, python, script

RUN = "-m", "minifw", "run"


def write_mnist(root):
    """Noisy images, in which the label says which rows are bright."""
    rng = np.random.default_rng(0)
    (folder := root / "MNIST" / "raw").mkdir(parents=True)
    for part, count in (("train", 320), ("t10k", 100)):
        labels, images = rng.integers(0, 4, count), rng.integers(0, 200, (count, 28, 28))
        images += 30 * (np.arange(28) // 7 == labels[:, None])[..., None]
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
            (folder / f"{part}-{name}-ubyte").write_bytes(header + array.astype(np.uint8).tobytes())


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_an_mnist_script_runs_unchanged_and_prints_pytorchs_numbers(tmp_path, method):
    write_mnist(tmp_path)
    program, hide_gpus = Path(__file__).with_name("mnist_script.py"), {"CUDA_VISIBLE_DEVICES": ""}
    arguments = program, tmp_path, "--start-method", method
    output = output_of(*RUN, *arguments, cwd=tmp_path, env=os.environ | hide_gpus)
    # What PyTorch 2.14 with torchvision 0.29 prints.
    assert output == "epoch 0: loss 1.2652\nepoch 1: loss 0.8476\naccuracy 0.99\n"
    checkpoint = minifw.load(tmp_path / "classifier.pt")
    assert checkpoint["model"]["head.weight"].shape == (10, 1352)
    assert checkpoint["args"]["start_method"] == method


REPORT = """
    import atexit, pickle, sys
    import neighbour

    class Thing: ...

    print(__name__, __file__, sys.argv, sys.path[0], __package__, neighbour.NAME)
    print(pickle.loads(pickle.dumps(Thing)) is Thing)
    atexit.register(print, "bye")

    def fail():
        exec(sys.argv[1])

    fail()
"""


@pytest.mark.parametrize(
    "ending",
    [
        "pass",
        "sys.exit(7)",
        "sys.exit('a message')",
        "raise ValueError('bad') from KeyError(1)",
        "raise KeyboardInterrupt",
    ],
)
def test_a_script_cannot_tell_the_runner_from_python(tmp_path, ending):
    (folder := tmp_path / "code").mkdir()
    script(folder, REPORT), script(folder, "NAME = 'beside'", "neighbour.py")
    arguments = "code/program.py", ending, "-m", "--", "--help", "--ver"
    ours, plain = (python(*prefix, *arguments, cwd=tmp_path) for prefix in (RUN, ()))
    assert (ours.stdout, ours.stderr, ours.returncode) == (
        plain.stdout,
        plain.stderr,
        plain.returncode,
    )
    assert ours.stdout.endswith("beside\nTrue\nbye\n")
    assert (ours.returncode == -signal.SIGINT) == ("Interrupt" in ending)


def test_a_module_runs_as_with_python(tmp_path):
    script(tmp_path, REPORT), script(tmp_path, "NAME = 'beside'", "neighbour.py")
    ours, plain = (python(*p, "-m", "program", "1 / 0", "-x", cwd=tmp_path) for p in (RUN, ()))
    assert (ours.stdout, ours.returncode) == (plain.stdout, 1)
    assert ours.stderr.splitlines() == [
        line for line in plain.stderr.splitlines() if "runpy" not in line
    ]


def test_a_program_that_cannot_start_is_explained(tmp_path):
    broken = script(tmp_path, "def f(:\n")
    assert python(*RUN, broken).stderr == python(broken).stderr
    for arguments, status, message in [
        (["absent.py"], 2, "can't open file 'absent.py'"),
        ([], 2, "name a script"),
        (["-m", "absent"], 1, "No module named absent"),
    ]:
        done = python(*RUN, *arguments)
        assert (done.returncode, message in done.stderr) == (status, True)


def test_imports_give_minifws_own_names_in_every_process(tmp_path):
    source = """
        import multiprocessing
        import torch.nn.functional as F
        import torch.backends.cudnn as cudnn
        import torch.autograd.gradcheck, torch.nn.utils.weight_norm, torch.multiprocessing
        import torch, torchvision.transforms
        from torch.distributions.categorical import Categorical
        from torch.nn.attention import sdpa_kernel
        from torch.nn.modules.batchnorm import _BatchNorm
        from torch.optim.optimizer import Optimizer
        from torch.utils.data._utils.collate import default_collate
        from torch.utils.data.sampler import Sampler
        import minifw

        def check():
            assert torch.Tensor is minifw.Tensor and F.relu is minifw.nn.functional.relu
            assert torchvision.transforms.ToTensor is minifw.vision.transforms.ToTensor
            assert F.__name__ == "torch.nn.functional" and Sampler is minifw.utils.data.Sampler
            assert torch.distributions.normal.Normal is minifw.distributions.Normal
            assert callable(torch.autograd.gradcheck) and callable(torch.nn.utils.weight_norm)
            return True

        if __name__ == "__main__":
            for method in ("spawn", "forkserver"):
                with torch.multiprocessing.get_context(method).Pool(1) as pool:
                    print(check(), pool.apply(check))
    """
    assert output_of(*RUN, script(tmp_path, source)) == "True True\n" * 2


HABITS = """
    gpu = torch.cuda.is_available()
    assert torch.accelerator.is_available() == gpu == bool(torch.accelerator.device_count())
    assert (torch.accelerator.current_accelerator() is None) == (torch.version.cuda is None) != gpu
    assert not torch.backends.mps.is_available() and not torch.xpu.is_available()
    torch.backends.cudnn.deterministic = torch.backends.cuda.matmul.allow_tf32 = True
    assert torch.backends.cudnn.deterministic and not torch.backends.cudnn.benchmark
    torch.backends.cudnn.rnn.fp32_precision = torch.backends.cudnn.conv.fp32_precision
    torch.mps.manual_seed(0), torch.mps.empty_cache()
    torch.set_float32_matmul_precision("high")
    assert torch.get_float32_matmul_precision() == "high"
    torch.use_deterministic_algorithms(True)
    assert torch.ones(1, pin_memory=True).pin_memory().to("cpu", non_blocking=True).item() == 1
"""


def test_nothing_is_aliased_unless_asked_and_habits_work_either_way(tmp_path):
    source = f"""
    import sys
    import minifw as torch, minifw.compat
    {HABITS}
    print("torch" in sys.modules, hasattr(torch, "compile"), torch.__version__)
    minifw.compat.install(), minifw.compat.install()
    import torch
    {HABITS}
    import torchvision
    assert torchvision.__version__.startswith("0.28.0+minifw")
    torch.set_num_interop_threads(1), torch.serialization.add_safe_globals([range])
    with torch.serialization.safe_globals([range]):
        version = torch.__version__
    print(minifw.__version__, version, version >= "2.2" and version > (1, 13) and version < "10.0")
    """
    own = minifw.__version__
    expected = f"False True {own}\n{own} 2.13.0+minifw.{own} True\n"
    assert output_of(script(tmp_path, source)) == expected


def test_installing_after_pytorch_is_refused(torch):
    done = python("-c", "import torch, minifw; minifw.compat.install()")
    assert "PyTorch has been imported already" in done.stderr


def test_compilers_run_the_code_eagerly_and_say_so_once(tmp_path):
    source = """
        import torch

        @torch.jit.script
        def double(x):
            return 2 * x

        @torch.compile(mode="max-autotune")
        @torch.jit.ignore
        def triple(x):
            return 3 * x

        model = torch.compile(torch.jit.trace(torch.nn.ReLU(), torch.ones(1)), fullgraph=True)
        model.compile()
        print(model(double(triple(torch.ones(())))).item(), torch.jit.is_scripting())
    """
    done = python(*RUN, script(tmp_path, source))
    assert (done.stdout, done.stderr.count("eagerly")) == ("6.0 False\n", 1)


def test_a_missing_name_is_explained_and_only_a_misspelling_gets_a_suggestion(tmp_path):
    cases = {
        "torch.sparse_csr_tensor": "AttributeError: minifw leaves out .* COO",
        "torch.nn.Embeding": "AttributeError: .* did you mean 'Embedding'",
        "torch.nn.Relu": "AttributeError: .* did you mean 'ReLU'",
        "torch.jit.save": "AttributeError: minifw leaves out .* torch.save",
        "torch.ones(1).chalf()": "AttributeError: minifw leaves out torch.Tensor.chalf; see",
        "torch.nn.ReLU().xpu()": "AttributeError: minifw leaves out torch.nn.Module.xpu; see",
        "from torch.optim import Adamm": "ImportError: .* did you mean 'Adam",
        "from torch.nn.functional import scaled_mm": "ImportError: minifw leaves out",
        "import torch.cuda.nvtx": "ModuleNotFoundError: minifw leaves out torch.cuda.nvtx",
        "torch.fx.Interpreter": "AttributeError: minifw leaves out .* forward hooks",
        "from torchvision import models": "ImportError: .* pip install --no-deps torchvision",
        "import torchvision.transforms.v2": "ModuleNotFoundError: .* the real torchvision",
    }
    source = f"""
        import torch

        assert not hasattr(torch, "nested") and not hasattr(torch.ones(1), "chalf")
        for case in {list(cases)}:
            try:
                exec(case)
            except Exception as error:
                print(f"{{type(error).__name__}}: {{error}}")
    """
    lines = output_of(*RUN, script(tmp_path, source)).splitlines()
    for line, expected in zip(lines, cases.values(), strict=True):
        assert re.match(expected, line)


def test_the_list_of_missing_methods_is_up_to_date(torch):
    for path in ("Tensor", "nn.Module", "optim.Optimizer"):
        theirs, ours = map(operator.attrgetter(path), (torch, minifw))
        lacking = [name for name in dir(theirs) if name[0] != "_" and not hasattr(ours, name)]
        provided = ("get_extra_state", "set_extra_state")  # by a subclass
        assert missing._LISTED[path] == [name for name in lacking if name not in provided]


def test_none_of_pytorchs_names_is_taken_for_a_misspelling(torch):
    mistaken = set()
    for path in (path for path in HOMES if not path.startswith("vision")):
        theirs, ours = (importlib.import_module(full(path)) for full in (in_pytorch, in_minifw))
        within = (module.name for module in pkgutil.iter_modules(getattr(theirs, "__path__", [])))
        if HOMES[path] == path:
            lacking = (name for name in {*dir(theirs), *within} if not hasattr(ours, name))
            mistaken |= {name for name in lacking if missing.misspelt(name, ours)}
    assert sorted(mistaken - {*missing._LISTED["lookalikes"]}) == []
