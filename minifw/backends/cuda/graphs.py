"""Planning and running one cuDNN operation, through the graph API of `nvidia-cudnn-frontend`."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import cupy

from minifw.backends import cudnn as switches
from minifw.backends.arrays import FLOAT32, Array
from minifw.backends.cuda import runtime

try:
    import cudnn as frontend
except ImportError as error:
    raise RuntimeError(
        f"cuDNN was asked for, but its frontend fails to import ({error}); install minifw's extra "
        "`cuda12` or `cuda13`"
    ) from error

ALIGNMENT = 16  # bytes, which the frontend promises cuDNN for every tensor
_MOST_WORKSPACE = 1 << 30
_TYPES = {
    "f": frontend.data_type.FLOAT,
    "e": frontend.data_type.HALF,
    "E": frontend.data_type.BFLOAT16,
}

# Adds an operation to a graph, given its input tensors and its settings, and returns its outputs.
Builder = Callable[..., Sequence[Any]]


@functools.cache
def _handle(gpu: int, thread: int) -> int:
    """cuDNN's state for the current GPU, which two threads must not use at once."""
    return frontend.create_handle()


def _layout(x: Array) -> tuple[Any, ...]:
    return x.shape, tuple(stride // x.itemsize for stride in x.strides), _TYPES[x.dtype.char]


@functools.lru_cache(maxsize=512)
def _plan(
    handle: int, build: Builder, settings: Any, inputs: Any, outputs: Any, avoided: Any
) -> Any:
    """A graph that is ready to run, with its tensors numbered from 1; or None if cuDNN has none."""
    graph = frontend.pygraph(
        io_data_type=inputs[0][2],
        intermediate_data_type=_TYPES["f"],
        compute_data_type=_TYPES["f"],
        handle=handle,
    )
    given = [graph.tensor(*layout, uid=uid) for uid, layout in enumerate(inputs, 1)]
    made = zip(build(graph, *given, *settings), outputs, strict=True)
    for uid, (tensor, (shape, strides, element)) in enumerate(made, len(inputs) + 1):
        tensor.set_output(True).set_uid(uid).set_dim(shape).set_stride(strides)
        tensor.set_data_type(element)
    try:
        graph.validate()
        graph.build_operation_graph()
        graph.create_execution_plans([frontend.heur_mode.A, frontend.heur_mode.FALLBACK])
        graph.deselect_numeric_notes(avoided)
        graph.deselect_workspace_greater_than(_MOST_WORKSPACE)
        graph.check_support()
        graph.build_plans()
    except frontend.cudnnGraphNotSupportedError:
        return None
    return graph


def must_repeat() -> bool:
    """Whether either of the two switches asks for the same result from run to run."""
    return switches.deterministic or runtime.determinism.required


def run(build: Builder, settings: Any, inputs: Sequence[Array], outputs: Sequence[Array]) -> bool:
    """Fill the outputs, by a plan that is made once for these layouts. False if there is none."""
    notes = frontend.numerical_note
    unwanted = {
        notes.DOWN_CONVERT_INPUTS: True,
        notes.REDUCED_PRECISION_REDUCTION: True,
        # These two let a value reach windows that do not hold it.
        notes.FFT: True,
        notes.WINOGRAD: True,
        notes.NONDETERMINISTIC: must_repeat(),
        notes.TENSOR_CORE: inputs[0].dtype == FLOAT32 and not switches.conv.allow_tf32,
    }
    avoided = tuple(note for note, avoid in unwanted.items() if avoid)
    handle = _handle(inputs[0].device.id, threading.get_ident())
    layouts = (tuple(map(_layout, arrays)) for arrays in (inputs, outputs))
    if (graph := _plan(handle, build, settings, *layouts, avoided)) is None:
        return False
    workspace = cupy.empty(graph.get_workspace_size(), "uint8")
    pointers = {uid: x.data.ptr for uid, x in enumerate((*inputs, *outputs), 1)}
    frontend.set_stream(handle, cupy.cuda.get_current_stream().ptr)
    graph.execute(pointers, workspace.data.ptr, handle)
    return True
