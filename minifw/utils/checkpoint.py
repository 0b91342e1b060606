"""Trading time for memory: a part of a model forgets its activations, and makes them again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

from minifw import random
from minifw.autograd.errors import overwritten_error
from minifw.autograd.grad_mode import enable_grad, thread
from minifw.autograd.graph import Counter, Walk, tensors_in
from minifw.autograd.hooks import Hooks
from minifw.backends.arrays import resolve_device
from minifw.core import devices
from minifw.core.temporary import swapped
from minifw.ops.base import overrides

__all__ = [
    "CheckpointError", "checkpoint", "checkpoint_sequential", "get_device_states",
    "noop_context_fn", "set_checkpoint_early_stop", "set_device_states",
]  # fmt: skip

_Context = AbstractContextManager[Any]

_chosen = SimpleNamespace(early_stop=None)  # by `set_checkpoint_early_stop`

# These decide what a function computes, and the backward pass may have others than the first run.
_SETTINGS = (
    (thread, "casting"),
    (thread, "function_modes"),
    (overrides._thread, "heeds_any"),
    (overrides._thread, "heeds_subclasses"),
    (devices._defaults, "stack"),
)


class CheckpointError(RuntimeError):
    """The second run of a function did not save what its first run had."""


class _HasEnough(BaseException):
    """Ends the second run. The function's own `except Exception` is not to catch it."""


class _Kept(NamedTuple):
    """What one node has saved. The two lists are the node's own."""

    name: str
    saved: list[Any]
    versions: list[tuple[int, Counter, int]]

    def describe(self) -> str:
        arrays = (self.saved[slot] for slot, _, _ in self.versions)
        return f"{self.name} saved {', '.join(f'{a.dtype} {list(a.shape)}' for a in arrays)}"


class _Segment:
    """Runs the function again when the first of its nodes needs what it had saved."""

    def __init__(self, run: Callable[[], None], stops_early: bool, compares: bool) -> None:
        self._run: Callable[[], None] | None = run
        self._stops_early, self._compares = stops_early, compares
        self._expected: list[str] = []
        self._again: dict[int, _Kept] = {}
        self._changed: dict[int, int] = {}
        self._versions: dict[int, tuple[Counter, int]] = {}  # as the first run left them

    def empty(self, nodes: list[tuple[Any, _Kept]]) -> None:
        """Take the saved arrays from the nodes of the first run."""
        for position, (node, kept) in enumerate(nodes):
            self._expected.append(kept.describe())
            self._versions |= {id(c): (c, c[0]) for _, c, _ in kept.versions}
            node.hooks = _Refill(node.hooks, functools.partial(self._refill, position, kept))
        for _, kept in nodes:
            kept.saved.clear()

    def _refill(self, position: int, kept: _Kept) -> None:
        if self._run is not None:
            self._rerun(self._run)
        again = self._again.pop(position)
        kept.saved[:] = again.saved
        # A weight that was written to between the runs is reported by the node, as ever.
        kept.versions[:] = [(k, c, self._changed.get(id(c), v)) for k, c, v in again.versions]

    def _rerun(self, run: Callable[[], None]) -> None:
        found: list[_Kept] = []
        expected = self._expected

        def note(node: Any) -> None:
            found.append(_Kept(node.name(), node.saved, node.versions))
            if self._stops_early and len(found) == len(expected):
                raise _HasEnough

        self._changed = {key: v for key, (counter, v) in self._versions.items() if counter[0] != v}
        with swapped(thread, "on_save", note), suppress(_HasEnough):
            run()
        for was, kept in zip(expected, found, strict=False):
            if not was.startswith(kept.describe() if self._compares else f"{kept.name} "):
                raise CheckpointError(f"checkpoint: {was}, but in the second run {kept.describe()}")
        if len(found) != len(expected):
            raise CheckpointError(
                f"checkpoint: {len(expected)} ops saved tensors, but {len(found)} in the second run"
            )
        self._again, self._run = dict(enumerate(found)), None


class _Refill(Hooks):
    """Fills a node's emptied list of saved values, just before its turn in the backward pass."""

    def __init__(self, own: Hooks | None, refill: Callable[[], None]) -> None:
        super().__init__()
        vars(self).update(vars(own or self))
        self._refill: Callable[[], None] | None = refill

    def prepare(self, walk: Walk) -> None:
        if self._refill is not None:
            self._refill()
            self._refill = None


def noop_context_fn() -> tuple[_Context, _Context]:
    """The default `context_fn`: neither run is in a context."""
    return nullcontext(), nullcontext()


@contextmanager
def set_checkpoint_early_stop(enable: bool) -> Iterator[None]:
    """Overrule `early_stop` for the checkpoints whose first run is in this block."""
    with swapped(_chosen, "early_stop", enable):
        yield


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], tuple[_Context, _Context]] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, which keeps no activations, and runs again during backward.

    It draws the same random numbers the second time, and may return anything. `context_fn` gives a
    context for each run. With `use_reentrant=False` and `early_stop`, the second run ends once it
    has made the last value that is needed; otherwise `use_reentrant` makes no difference. The
    runs must save tensors of the same shapes and dtypes, unless `determinism_check` is `"none"`.
    The error always names the op at which they part, so `debug` adds nothing.
    """
    if determinism_check not in ("default", "none"):
        raise ValueError(f"determinism_check is 'default' or 'none', not {determinism_check!r}")
    first_context, second_context = context_fn()
    inputs = tensors_in([args, kwargs])
    versions = [tensor._version for tensor in inputs]
    settings = [(owner, name, getattr(owner, name)) for owner, name in _SETTINGS]
    states = random.states_for(inputs) if preserve_rng_state and thread.recording else {}

    def run_again() -> None:
        for tensor, version in zip(inputs, versions, strict=True):
            if tensor._version != version:
                raise overwritten_error("checkpoint", tensor._array, tensor._counter, version)
        with random.rewound(states), enable_grad(), ExitStack() as restored:
            for setting in settings:
                restored.enter_context(swapped(*setting))
            with second_context:
                function(*args, **kwargs)

    nodes: list[tuple[Any, _Kept]] = []

    def note(node: Any) -> None:
        nodes.append((node, _Kept(node.name(), node.saved, node.versions)))

    with swapped(thread, "on_save", note), first_context:
        result = function(*args, **kwargs)
    early_stop = early_stop if _chosen.early_stop is None else _chosen.early_stop
    stops_early = use_reentrant is False and early_stop
    _Segment(run_again, stops_early, determinism_check == "default").empty(nodes)
    return result


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Call the functions in turn, in that many segments. All but the last are checkpoints."""
    steps = list(functions)
    if not 0 < segments <= len(steps):
        raise ValueError(
            f"checkpoint_sequential: cannot make {segments} segments of {len(steps)} functions"
        )

    def run(part: list[Callable[[Any], Any]], value: Any) -> Any:
        return functools.reduce(lambda x, step: step(x), part, value)

    options: Any = {"use_reentrant": use_reentrant, "preserve_rng_state": preserve_rng_state}
    size = len(steps) // segments
    for start in range(0, size * (segments - 1), size):
        input = checkpoint(run, steps[start : start + size], input, **options)
    return run(steps[size * (segments - 1) :], input)


def get_device_states(*args: Any) -> tuple[list[int], list[Any]]:
    """The indices of the GPUs that the tensors among the arguments are on, and their RNG states."""
    places = list(dict.fromkeys(tensor.device for tensor in tensors_in(args) if tensor.is_cuda))
    return [p.index or 0 for p in places], [random.default_for(p).get_state() for p in places]


def set_device_states(devices: Any, states: Any, *, device_type: str | None = None) -> None:
    """Restore what `get_device_states` returned."""
    for index, state in zip(devices, states, strict=True):
        random.default_for(resolve_device(f"{device_type or 'cuda'}:{index}")).set_state(state)
