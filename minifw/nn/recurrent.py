"""Recurrent layers, and their single steps."""

from __future__ import annotations

from typing import Any, ClassVar

from minifw._tensor import Tensor
from minifw.core import devices, dtypes
from minifw.core.slips import warn
from minifw.nn import functional as F
from minifw.nn import init
from minifw.nn.module import Module
from minifw.nn.parameter import Parameter
from minifw.nn.utils.rnn import PackedSequence
from minifw.ops.array.creation import empty
from minifw.ops.array.joining import cat, stack
from minifw.ops.base.results import own
from minifw.ops.nn.recurrence import GATES, State, scan

_Device = devices.DeviceLike | None


def _mode_of(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"the nonlinearity is 'tanh' or 'relu', not {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    """What the layers and the cells share: their weights, and the checks on their state."""

    _usual: ClassVar[dict[str, Any]]

    def __init__(self, mode: str, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if hidden_size < 1 or input_size < 1:
            raise ValueError(
                f"{type(self).__name__}: the sizes must be positive, not {input_size} and "
                f"{hidden_size}"
            )
        self.mode, self.input_size, self.hidden_size, self.bias = (
            mode,
            input_size,
            hidden_size,
            bias,
        )

    def _add_weights(self, suffix: str, inputs: int, projection: int, **placement: Any) -> None:
        gates = GATES[self.mode] * self.hidden_size
        shapes: dict[str, Any] = {
            "weight_ih": (gates, inputs),
            "weight_hh": (gates, projection or self.hidden_size),
        }
        shapes |= {"bias_ih": gates, "bias_hh": gates} if self.bias else {}
        shapes |= {"weight_hr": (projection, self.hidden_size)} if projection else {}
        for name, shape in shapes.items():
            self.register_parameter(name + suffix, Parameter(empty(shape, **placement)))

    def _weights(self, suffix: str) -> list[Tensor | None]:
        names = ("weight_ih", "bias_ih", "weight_hh", "bias_hh", "weight_hr")
        return [getattr(self, name + suffix, None) for name in names]

    def reset_parameters(self) -> None:
        """Draw all weights afresh, uniformly within 1 / sqrt(hidden_size) of zero."""
        for parameter in self.parameters():
            init.uniform_(parameter, -(self.hidden_size**-0.5), self.hidden_size**-0.5)

    def _start(
        self, input: Tensor, hx: Any, leading: tuple[int, ...], projection: int = 0
    ) -> State:
        """The caller's state, checked, or else zeros."""
        layer = type(self).__name__
        if input.shape[-1] != self.input_size:
            raise RuntimeError(
                f"{layer}: input {list(input.shape)} must have {self.input_size} features"
            )
        widths = (projection or self.hidden_size, self.hidden_size)[: 1 + (self.mode == "LSTM")]
        shapes = [(*leading, width) for width in widths]
        if hx is None:
            return tuple(input.new_zeros(shape) for shape in shapes)
        state = _parts(hx)
        if (found := [tuple(part.shape) for part in state]) != shapes:
            raise RuntimeError(
                f"{layer}: expected a hidden state of sizes {shapes}, but got {found}"
            )
        return state

    def extra_repr(self) -> str:
        return ", ".join([f"{self.input_size}, {self.hidden_size}", *self._unusual(self._usual)])


class RNNBase(_Recurrent):
    """The base of `RNN`, `GRU` and `LSTM`, which map `(input, state)` to `(output, last state)`.

    The input is [steps, batch, input_size], has no batch axis, or is a `PackedSequence`. The state
    is [num_layers * directions, batch, hidden_size], and zeros by default.
    """

    _usual = {
        "proj_size": 0,
        "num_layers": 1,
        "bias": True,
        "batch_first": False,
        "dropout": 0,
        "bidirectional": False,
    }

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: _Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias)
        if (
            num_layers < 1
            or not 0 <= dropout <= 1
            or not 0 <= proj_size < (hidden_size if mode == "LSTM" else 1)
        ):
            raise ValueError(
                f"{type(self).__name__}: needs num_layers >= 1, dropout in [0, 1], and proj_size "
                f"below an LSTM's hidden_size, but got {num_layers}, {dropout} and {proj_size}"
            )
        if dropout and num_layers == 1:
            warn(f"{type(self).__name__}: dropout comes between layers, so one layer gets none")
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        for layer in range(num_layers):
            inputs = (proj_size or hidden_size) * (1 + bidirectional) if layer else input_size
            for suffix in self._suffixes(layer):
                self._add_weights(suffix, inputs, proj_size, device=device, dtype=dtype)
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The weights and biases of each layer and direction."""
        names = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * bool(self.bias)]
        names += ["weight_hr"] if self.proj_size else []
        suffixes = (suffix for layer in range(self.num_layers) for suffix in self._suffixes(layer))
        return [[getattr(self, name + suffix) for name in names] for suffix in suffixes]

    def flatten_parameters(self) -> None:
        """A hint for cuDNN, which has no effect."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        count = self.num_layers * (1 + self.bidirectional)
        output: Any
        if isinstance(input, PackedSequence):
            sizes = input.batch_sizes.tolist()
            state = self._start(input.data, hx, (count, sizes[0]), self.proj_size)
            self.check_forward_args(input.data, self._as_given(state), input.batch_sizes)
            if hx is not None:
                state = _parts(self.permute_hidden(hx, input.sorted_indices))
            data, state = self._run(input.data, sizes, state)
            output, order = input._replace(data=data), input.unsorted_indices
        else:
            flipped = self.batch_first and input.ndim == 3
            steps = input.transpose(0, 1) if flipped else input
            if input.ndim not in (2, 3) or not len(steps):
                raise ValueError(
                    f"{type(self).__name__}: expected a 2D or 3D input with some steps, but got "
                    f"{list(input.shape)}"
                )
            batch = steps.shape[1:-1]
            state = self._start(input, hx, (count, *batch), self.proj_size)
            state = state if batch else tuple(part[:, None] for part in state)
            self.check_forward_args(input, self._as_given(state), None)
            data, state = self._run(steps.flatten(0, -2), [batch.numel()] * len(steps), state)
            state = state if batch else tuple(own(part[:, 0]) for part in state)
            output = own(data.view(len(steps), *batch, data.shape[1]))
            output, order = own(output.transpose(0, 1)) if flipped else output, None
        return output, self.permute_hidden(self._as_given(state), order)

    def _as_given(self, state: State) -> Any:
        return state if self.mode == "LSTM" else state[0]

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        """A subclass's own checks. The sizes have been checked by now."""

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        """The state, with its batch in another order."""
        if permutation is None:
            return hx
        return self._as_given(tuple(part.index_select(1, permutation) for part in _parts(hx)))

    def _run(self, data: Tensor, sizes: list[int], state: State) -> tuple[Tensor, State]:
        """All layers, on packed steps."""
        finals: list[State] = []
        for layer in range(self.num_layers):
            data = F.dropout(data, self.dropout, self.training and layer > 0)
            outputs = []
            for suffix in self._suffixes(layer):
                start, reverse = tuple(part[len(finals)] for part in state), "reverse" in suffix
                output, final = scan(self.mode, data, sizes, start, self._weights(suffix), reverse)
                outputs.append(output)
                finals.append(final)
            data = cat(outputs, 1) if self.bidirectional else outputs[0]
        return data, tuple(stack(parts) for parts in zip(*finals, strict=True))


def _parts(hx: Any) -> State:
    return (hx,) if isinstance(hx, Tensor) else tuple(hx)


class RNN(RNNBase):
    """h = tanh(W_ih x + b_ih + W_hh h + b_hh), or the same with ReLU. See `RNNBase`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            _mode_of(nonlinearity), input_size, hidden_size, num_layers, *args, **kwargs
        )
        self.nonlinearity = nonlinearity


class GRU(RNNBase):
    """h = (1 - z) * n + z * h, with n = tanh(W_in x + r * W_hn h) and gates r, z. See `RNNBase`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", *args, **kwargs)


class LSTM(RNNBase):
    """c = f * c + i * g, and h = o * tanh(c), optionally projected. Its state is the pair (h, c).

    The gates i, f and o are sigmoids, and g a tanh, of W_ih x + W_hh h + biases. See `RNNBase`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)


class _Cell(_Recurrent):
    _usual = {"bias": True}

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: _Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__(self.mode, input_size, hidden_size, bias)
        self._add_weights("", input_size, 0, device=device, dtype=dtype)
        if not bias:
            self.register_parameter("bias_ih", None)
            self.register_parameter("bias_hh", None)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        if input.ndim not in (1, 2):
            raise ValueError(
                f"{type(self).__name__}: expected a 1D or 2D input, but got {list(input.shape)}"
            )
        state = self._start(input, hx, input.shape[:-1])
        rows, *start = (input, *state) if input.ndim == 2 else (x[None] for x in (input, *state))
        _, state = scan(self.mode, rows, [len(rows)], tuple(start), self._weights(""), False)
        state = state if input.ndim == 2 else tuple(own(part[0]) for part in state)
        return state if self.mode == "LSTM" else state[0]


class RNNCell(_Cell):
    """One step of an `RNN`: (input, h) to the next h."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: _Device = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        self.mode, self.nonlinearity = _mode_of(nonlinearity), nonlinearity
        super().__init__(input_size, hidden_size, bias, device, dtype)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"mode": _mode_of(state["nonlinearity"])} | state)


class GRUCell(_Cell):
    """One step of a `GRU`: (input, h) to the next h."""

    mode = "GRU"


class LSTMCell(_Cell):
    """One step of an `LSTM`: (input, (h, c)) to the next (h, c)."""

    mode = "LSTM"
