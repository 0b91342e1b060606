"""What one declaration gives an op."""

import inspect
import subprocess
import sys

import pytest

import minifw as fw
from minifw.core.dtypes import FLOATS
from minifw.nn import functional as F
from minifw.ops import families, registry
from minifw.ops.base.autocast import HALF
from minifw.ops.math import trigonometry
from minifw_tests.processes import script


@pytest.fixture
def exports(monkeypatch):
    monkeypatch.setattr(registry, "EXPORTS", {name: {} for name in registry.EXPORTS})
    monkeypatch.setattr(registry, "DECLARED", [])

    @registry.op(
        FLOATS, aliases="twice F.doubled", method=True, in_place=True, out=True, autocast=HALF
    )
    def doubled(input: "fw.Tensor", dim: int = 0) -> "fw.Tensor":
        """Twice the running sum."""
        return (2 * input.cumsum(dim))[None][0]

    return registry.EXPORTS


def test_it_gives_the_names(exports):
    names = {"doubled", "doubled_", "twice", "twice_"}
    assert [set(exports[x]) for x in ("minifw", "Tensor", "F")] == [names, names, {"doubled"}]


def test_it_gives_the_forms(exports):
    doubled, x, out = exports["minifw"]["doubled"], fw.ones(1, 2), fw.empty(1, 2)
    assert doubled(x, axis=1, out=out) is out
    assert doubled(x).detach_().tolist() == [[2, 2]]  # it is no view of the temporary
    with fw.autocast("cpu"):
        assert doubled(x).dtype is fw.bfloat16
    assert exports["Tensor"]["twice_"](x, axis=1) is x
    assert x.tolist() == out.tolist() == [[2, 4]]
    assert list(inspect.signature(doubled).parameters) == ["input", "dim", "out"]


def test_a_declared_class_gives_its_function():
    assert fw.hypot.__doc__ == trigonometry.Hypot.__doc__
    assert list(inspect.signature(fw.hypot).parameters) == ["input", "other", "out"]
    assert list(inspect.signature(fw.sin_).parameters) == ["input"]
    with pytest.raises(TypeError, match="hypot: expected a Tensor, but got float"):
        fw.hypot(fw.ones(2), 1.0)


@pytest.mark.parametrize("function", [fw.sin, fw.hypot, fw.nanmedian, fw.std_mean, F.conv2d])
def test_a_complaint_about_arguments_names_the_op(function):
    with pytest.raises(TypeError, match=rf"^{function.__name__}\(\) got an unexpected keyword"):
        function(fw.ones(2), colour=1)


def test_a_family_is_imported_on_first_use(tmp_path):
    source = """
        import sys
        import minifw as fw

        families = [f"minifw.ops.{x}" for x in ("reduce.scans", "linalg.solving", "nn.softmax")]
        assert sys.modules.keys().isdisjoint(families)
        assert {"cumsum", "softmax"} <= {*dir(fw.Tensor)} & {*dir(fw)}
        assert fw.ones(2).cumsum(0).tolist() == [1, 2]
        assert fw.linalg.det(fw.eye(2)) == 1
        assert fw.Tensor.softmax is fw.softmax
        assert sys.modules.keys() >= {*families}
    """
    subprocess.run([sys.executable, script(tmp_path, source)], check=True)


def test_each_family_declares_what_the_index_says(tmp_path):
    source = """
        import importlib, os
        from minifw.ops.families import EXPORTS, NAMESPACES

        index = [(family, n, x) for n in EXPORTS for x, family in NAMESPACES[n].family_of.items()]
        for family in {entry[0] for entry in index}:
            if not os.fork():
                importlib.import_module(family)
                os._exit(any(x not in EXPORTS[n] for own, n, x in index if own == family))
            assert not os.wait()[1], family
    """
    subprocess.run([sys.executable, script(tmp_path, source)], check=True)


def test_no_name_is_declared_twice():
    families.load_all()
    paths = [path for op in registry.DECLARED for path in op.paths]
    assert len(paths) == len(set(paths))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: fw.reshape(x, (2,), out=x),
        lambda x: x.sin_(out=x),
        lambda x: fw.sin(x, axis=0),
        lambda x: x.sum(dim=0, axis=0),
        lambda x: fw.sort(x, out=x),
    ],
)
def test_what_an_op_does_not_take_is_refused(call):
    with pytest.raises(TypeError):
        call(fw.ones(2))


def test_autocast_leaves_the_ops_within_an_op_alone_whoever_calls_it():
    a, v = fw.randn(3, 3), fw.randn(3)
    expected = fw.linalg.lstsq(a, v).solution, fw.inner(a, v), F.bilinear(a, a, a[None])
    with fw.autocast("cpu"):
        found = fw.linalg.lstsq(a, v).solution, fw.inner(a, v), F.bilinear(a, a, a[None])
        with pytest.raises(RuntimeError):
            fw.inner(a, v[:2])
        assert (a @ a).dtype is fw.bfloat16
    fw.testing.assert_close(found, expected, rtol=0, atol=0)


def test_a_type_checker_sees_functions_and_methods(tmp_path, torch):
    """It takes the oracle only so as to run where the `dev` extra, and so mypy, is installed."""
    source = """
        from typing import assert_type

        import minifw as fw
        import minifw.nn.functional as F

        x = fw.arcsin(fw.zeros(2, dtype=fw.float), out=fw.empty(2))
        assert_type(F.conv2d(x.sum(0).add_(1).float(), x), fw.Tensor)
        assert_type(fw.linalg.eigh(x).eigenvalues.allclose(fw.special.expit(x)), bool)
        x.sum(dimension=0)  # type: ignore[call-arg]
        F.relu("x")  # type: ignore[arg-type]
    """
    options = "--strict", "--follow-imports=silent", "--cache-dir", tmp_path
    command = [sys.executable, "-m", "mypy", *options, script(tmp_path, source)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
