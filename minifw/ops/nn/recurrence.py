"""One recurrent layer in one direction: a plain RNN, a GRU or an LSTM."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from minifw.backends import native
from minifw.backends.arrays import is_half
from minifw.ops.array.joining import cat
from minifw.ops.base.autocast import Rules, to_float32, to_half
from minifw.ops.base.fusion import Fused
from minifw.ops.base.results import own
from minifw.ops.nn.linear import linear
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor

State: TypeAlias = "tuple[Tensor, ...]"  # (h,), or (h, c) for an LSTM

GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


def _advance(mode: str, from_input: Tensor, from_state: Tensor, state: State) -> State:
    """The next state, given what the input and the last state each add to the gates."""
    if mode == "LSTM":
        admit, keep, new, show = (from_input + from_state).chunk(4, -1)
        cell = keep.sigmoid() * state[1] + admit.sigmoid() * new.tanh()
        return show.sigmoid() * cell.tanh(), cell
    if mode == "GRU":
        sizes = [2 * state[0].shape[-1], state[0].shape[-1]]
        gates, new = from_input.split(sizes, -1)
        more_gates, remembered = from_state.split(sizes, -1)
        reset, keep = (gates + more_gates).sigmoid().chunk(2, -1)
        new = (new + reset * remembered).tanh()
        return (new + keep * (state[0] - new),)
    total = from_input + from_state
    return (total.relu() if mode == "RNN_RELU" else total.tanh(),)


def _step_by_step(
    mode: str, data: Tensor, sizes: list[int], state: State, weights: Sequence[Any], reverse: bool
) -> tuple[Tensor, State]:
    order, outputs = -1 if reverse else 1, []
    for from_input in linear(data, *weights[:2]).split(sizes)[::order]:
        size = len(from_input)
        everyone = size == sizes[0]
        active = state if everyone else tuple(part[:size] for part in state)
        active = _advance(mode, from_input, linear(active[0], *weights[2:4]), active)
        if weights[4] is not None:
            active = linear(active[0], weights[4]), active[1]
        outputs.append(active[0])
        pairs = zip(active, state, strict=True)
        state = active if everyone else tuple(cat([new, old[size:]]) for new, old in pairs)
    return cat(outputs[::order]), state


class RecurrenceLayer(Fused):
    """Its result has the outputs, and below them the last state."""

    @staticmethod
    def composed(data: Tensor, *rest: Any) -> Tensor:
        *weights, h, c, mode, sizes, reverse = rest
        state: State = (h,) if c is None else (h, c)
        output, state = _step_by_step(mode, data, sizes, state, (*weights, None), reverse)
        return cat([output, *state])


def _fit(mode: str, data: Tensor, state: State, weights: Sequence[Any]) -> bool:
    """Whether the kernel may take them. Otherwise `linear` says what is wrong."""
    units = state[0].shape[1]
    gates = GATES[mode] * units
    shapes = (gates, data.shape[1]), (gates,), (gates, units), (gates,), None
    return all(w is None or w.shape == shape for w, shape in zip(weights, shapes, strict=True))


@op(home=None, autocast=Rules(cpu=to_float32, cuda=to_half))
def scan(
    mode: str, data: Tensor, sizes: list[int], state: State, weights: Sequence[Any], reverse: bool
) -> tuple[Tensor, State]:
    """The outputs and the last state, for steps that lie one after another, with `sizes` rows each.

    `weights` are those for the input and its bias, those for the state and its bias, and the
    projection; all but the first and third may be None. A sequence that does not reach a step keeps
    its state.
    """
    given = [data, *state, *(weight for weight in weights if weight is not None)]
    if is_half(data._array) and all(tensor.dtype is data.dtype for tensor in given):
        floats = [weight if weight is None else weight.float() for weight in weights]
        start = tuple(part.float() for part in state)
        output, state = scan(mode, data.float(), sizes, start, floats, reverse)
        return output.to(data.dtype), tuple(part.to(data.dtype) for part in state)
    if _fit(mode, data, state, weights):
        h, c = (*state, None)[:2]
        joined = RecurrenceLayer.attempt(data, *weights[:4], h, c, mode, sizes, reverse)
        if joined is not None:
            output, *last = joined.split([len(data), *[len(state[0])] * len(state)])
            for part in (output, *last):  # they do not overlap, and nothing has saved `joined`
                own(part)._counter = joined._new_counter()
            return output, tuple(last)
    if data.is_cpu:
        native.warn_if_missing()
    return _step_by_step(mode, data, sizes, state, weights, reverse)
