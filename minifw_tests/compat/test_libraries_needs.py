"""What libraries need of the aliases. Each program runs in a process of its own."""

import os

from minifw_tests.processes import output_of, script

RUN = "-m", "minifw", "run"


def test_probes_are_answered_and_unused_imports_stop_nothing(tmp_path):
    source = """
        import importlib.metadata
        from importlib.util import find_spec
        import torch.onnx, torch.functional, torch.fx, torch._dynamo, torch

        names = "torch torch.nn.functional torch.fx torch.nested torch.nn.nothing"
        print([find_spec(name) is not None for name in names.split()])
        print(importlib.metadata.version("torch"), bool(torch.nn.__file__ and torch.__path__[0]))
        x = torch.ones(1)
        print(x.dtype, x.shape, x.layout, torch.channels_last, x.is_xpu, x.is_mps)
        print(torch.functional.einsum is torch.einsum, hasattr(torch.ops.aten, "add"))
    """
    assert output_of(*RUN, script(tmp_path, source)).splitlines() == [
        "[True, True, True, False, False]",
        "2.13.0+minifw True",
        "torch.float32 torch.Size([1]) torch.strided torch.channels_last False False",
        "True False",
    ]


def test_a_mentioned_name_serves_as_a_type_and_raises_when_it_is_used(tmp_path):
    source = """
        import torch
        from torch.fx import GraphModule, Proxy

        class Mine(GraphModule): ...

        def annotated(x: Proxy | None, size: torch.jit.annotations.BroadcastingList2[int]): ...

        assert not isinstance(torch.ones(1), Proxy)
        for use in Mine, torch.onnx.export:
            try:
                use()
            except NotImplementedError as error:
                print(str(error).partition(";")[0])
    """
    assert output_of(*RUN, script(tmp_path, source)).splitlines() == [
        "minifw leaves out torch.fx.GraphModule",
        "minifw leaves out torch.onnx.export",
    ]


LISTED = """
    import functools, importlib
    from minifw.compat import internals, mentioned
    from minifw.core.pytorch_paths import in_pytorch

    for table in internals.INTERNALS, mentioned.NAMES:
        for path, names in table.items():
            module = importlib.import_module(in_pytorch(path))
            for name in names:
                value = functools.reduce(getattr, name.split("."), module)
                if type(module).__name__ == "_Module":  # a real name would hide one in the list
                    is_listed = table is mentioned.NAMES
                    assert isinstance(value, mentioned.Mentioned) == is_listed, name
    print("all")
"""


def test_each_listed_name_is_offered(tmp_path):
    assert output_of(*RUN, script(tmp_path, LISTED)) == "all\n"


def test_each_listed_name_is_one_of_pytorchs(tmp_path, torch):
    assert output_of(script(tmp_path, LISTED)) == "all\n"


def test_the_stand_in_for_torchvision_is_absent_to_probes_and_gives_way(tmp_path):
    source = """
        import importlib.util

        probe = lambda: importlib.util.find_spec("torchvision") is not None
        before = probe()
        import torchvision
        print(before, probe(), torchvision.__version__[:4])
    """
    assert output_of(*RUN, script(tmp_path, source)) == "False False 0.28\n"
    (installed := tmp_path / "site/torchvision").mkdir(parents=True)
    (installed / "__init__.py").write_text("__version__ = 'real'")
    variables = os.environ | {"PYTHONPATH": str(installed.parent)}
    assert output_of(*RUN, script(tmp_path, source), env=variables) == "True True real\n"


def test_the_small_functions_give_pytorchs_results(tmp_path, torch):
    source = """
        import torch

        x, mask = torch.arange(6.0).view(2, 3) ** 2, torch.tensor([True, False, True])
        print(torch.masked.mean(x, dim=1, mask=mask), torch.masked.var(x, dim=(0, 1), mask=mask))
        print(torch.masked.var(x, mask=mask, dim=1, keepdim=True, unbiased=False))
        print(torch.expand_copy(x[0], (2, 3)).stride(), torch._C._nn._parse_to(x.half())[:2])
        print(torch._softmax_backward_data(x, x.sin().softmax(1), 1, x.dtype), torch.typename(x))
        for check in lambda: torch._check(False), lambda: torch._assert(False, "no"):
            try:
                check()
            except Exception as error:
                print(type(error).__name__)
        a, b = torch.nn.Parameter(torch.ones(2)), torch.zeros(1)
        torch.utils.swap_tensors(a, b)
        b.sum().backward()
        print(a, b, b.grad)
        torch.manual_seed(0)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(1)
        print(torch.rand(1), torch.get_device_module("cpu").__name__.split(".")[1])
    """
    program = script(tmp_path, source)
    assert output_of(*RUN, program) == output_of("-W", "ignore", program)
