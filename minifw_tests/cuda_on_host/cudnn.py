"""cuDNN's real frontend, with NumPy in place of the library behind it.

The frontend checks the arguments of every call, and validates convolutions; validating attention
takes a GPU. The plans are then run by minifw's reference kernels, on the memory that was passed.
"""

import ctypes
import functools

import ml_dtypes
import numpy as np

from minifw.backends import kernels
from minifw.backends.window import Window
from minifw.core.layout import contiguous_format
from minifw_tests.cuda_on_host import compiler
from minifw_tests.cuda_on_host.driver import new_handle, note_launch, require_own
from minifw_tests.cuda_on_host.libraries import _array_at, as_tf32

_DTYPES = {"FLOAT": np.float32, "HALF": np.float16, "BFLOAT16": ml_dtypes.bfloat16}
WIDEST_HEAD = 128  # it has no plan for attention beyond that

plans_built = []
plans_run = []  # for each: the names of the numerical notes that it avoids, and its options


def _memory(tensor, pointers):
    shape, steps, address = tensor.get_dim(), tensor.get_stride(), pointers[tensor.get_uid()]
    assert address % tensor.get_alignment() == 0
    assert min(steps) > 0
    span = 1 + sum((size - 1) * step for size, step in zip(shape, steps, strict=True))
    memory = _array_at(address, _DTYPES[tensor.get_data_type().name], span)
    return np.lib.stride_tricks.as_strided(memory, shape, [n * memory.itemsize for n in steps])


def _window(filters, pre_padding, post_padding, stride, dilation):
    return Window(tuple(filters[2:]), stride, dilation, pre_padding, post_padding)


def _conv_fprop(shape, x, w, **geometry):
    window, groups = _window(w.shape, **geometry), x.shape[1] // w.shape[1]
    return [kernels.convolve(x, w, None, window, groups, contiguous_format, 1.0, True)]


def _conv_dgrad(shape, grad, w, **geometry):
    window, groups = _window(w.shape, **geometry), shape[1] // w.shape[1]
    return [kernels.convolve_input_gradient(grad, w, shape, window, groups, contiguous_format)]


def _conv_wgrad(shape, x, grad, **geometry):
    window, groups = _window(shape, **geometry), x.shape[1] // shape[1]
    return [kernels.convolve_weight_gradient(grad, x, window, groups)]


def _scores(q, k, attn_scale, diagonal_band_right_bound, **_):
    scores = attn_scale * q @ k.mT
    if diagonal_band_right_bound is None:
        return scores
    return np.where(np.tri(*scores.shape[2:], diagonal_band_right_bound, bool), scores, -np.inf)


def _sdpa(shape, q, k, v, **options):
    scores = _scores(q, k, **options)
    stats = np.logaddexp.reduce(scores, -1, keepdims=True)
    return np.exp(scores - stats) @ v, stats


def _sdpa_backward(shape, q, k, v, o, grad, stats, **options):
    weights = np.exp(_scores(q, k, **options) - stats)
    for_scores = weights * (grad @ v.mT - (grad * o).sum(-1, keepdims=True)) * options["attn_scale"]
    return for_scores @ k, for_scores.mT @ q, weights.mT @ grad


class Graph:
    """A real graph of one operation, up to where the library would be called."""

    STAGES = ("validate", "build_operation_graph", "create_execution_plans", "check_support",
              "build_plans")  # fmt: skip

    def __init__(self, frontend, real, **options):
        self.frontend, self.real, self.done = frontend, real(**options), []
        self.tensor = self.real.tensor
        for name in self.STAGES:
            setattr(self, name, functools.partial(self._stage, name))
        for function in (_conv_fprop, _conv_dgrad, _conv_wgrad, _sdpa, _sdpa_backward):
            setattr(self, function.__name__[1:], functools.partial(self._add, function))

    def _add(self, function, *inputs, **options):
        self.name, self.options = function.__name__[1:], options
        made = getattr(self.real, self.name)(*inputs, **options)
        self.function, self.inputs = functools.partial(function, **options), inputs
        self.outputs = made if isinstance(made, list) else [made]
        return made

    def _stage(self, name, *args):
        assert name == self.STAGES[len(self.done)]
        assert hasattr(self.real, name)
        self.done.append(name)
        if name == "validate" and self.name.startswith("conv"):
            self.real.validate()
        elif name == "validate" and self.inputs[0].get_dim()[3] > WIDEST_HEAD:
            raise self.frontend.cudnnGraphNotSupportedError("the heads are too wide")
        if name == "build_plans":
            plans_built.append(self.name)

    def deselect_numeric_notes(self, notes):
        self.real.deselect_numeric_notes(notes)
        self.avoided = {note.name for note in notes}

    def deselect_workspace_greater_than(self, size):
        self.real.deselect_workspace_greater_than(size)

    def get_workspace_size(self):
        return 256

    def execute(self, pointers, workspace, handle):
        assert tuple(self.done) == self.STAGES
        assert all(type(value) is int for value in (*pointers, *pointers.values(), workspace))
        note_launch(f"cudnn_{self.name}")
        require_own(self.name, [handle], workspace, *pointers.values())
        plans_run.append((self.avoided, self.options))
        values = [_memory(tensor, pointers).astype(np.float32) for tensor in self.inputs]
        if "TENSOR_CORE" not in self.avoided:
            values = map(as_tf32, values)
        results = self.function(
            tuple(self.outputs[0].get_dim()), *(x.astype(float) for x in values)
        )
        for tensor, result in zip(self.outputs, results, strict=True):
            assert not tensor.get_is_virtual()
            assert tuple(tensor.get_dim()) == result.shape
            _memory(tensor, pointers)[...] = result


@functools.cache
def install():
    import cudnn

    source = 'extern "C" unsigned long cudnnGetVersion() { return 91900; }'
    library = ctypes.CDLL(compiler.build("cudnn.so", source, "-shared", "-xc++"))
    cudnn._pybind_module._set_dlhandle_cudnn(library._handle)
    cudnn.pygraph = functools.partial(Graph, cudnn, cudnn.pygraph)
    cudnn.create_handle, cudnn.set_stream = new_handle, lambda handle, stream: None
