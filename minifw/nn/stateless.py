"""Layers without parameters: a function, and the settings that it is called with."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from minifw._tensor import Tensor
from minifw.nn.module import Module
from minifw.ops import activation, dropout, pooling, probabilities, shape
from minifw.ops.arguments import Ints

_SHOWN_IF_SET = ("inplace", "return_indices")


class _Stateless(Module):
    """Calls a function with the attributes that the layer's `__init__` passed up, by name."""

    _function: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls, function: Callable[..., Any] | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if function is not None:
            cls._function = staticmethod(function)

    def _configure(self, **settings: Any) -> None:
        super().__init__()
        vars(self).update(settings, _settings=tuple(settings))

    def __init__(self) -> None:
        self._configure()

    def forward(self, input: Tensor) -> Any:
        return self._function(input, **{name: getattr(self, name) for name in self._settings})

    def extra_repr(self) -> str:
        shown = (
            name for name in self._settings if name not in _SHOWN_IF_SET or getattr(self, name)
        )
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Flatten(_Stateless, function=shape.flatten):
    """Merges a range of axes; by default, all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self._configure(start_dim=start_dim, end_dim=end_dim)


class Tanh(_Stateless, function=activation.tanh):
    """y = tanh(x)."""


class Sigmoid(_Stateless, function=activation.sigmoid):
    """y = 1 / (1 + exp(-x))."""


class LogSigmoid(_Stateless, function=activation.logsigmoid):
    """y = log(sigmoid(x))."""


class ReLU(_Stateless, function=activation.relu):
    """y = max(x, 0)."""

    def __init__(self, inplace: bool = False) -> None:
        self._configure(inplace=inplace)


class ReLU6(_Stateless, function=activation.relu6):
    """y = min(max(x, 0), 6)."""

    def __init__(self, inplace: bool = False) -> None:
        self._configure(inplace=inplace)


class Hardtanh(_Stateless, function=activation.hardtanh):
    """y = min(max(x, min_val), max_val)."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        if not min_val < max_val:
            raise AssertionError(f"Hardtanh: min_val={min_val} must be below max_val={max_val}")
        self._configure(min_val=min_val, max_val=max_val, inplace=inplace)


class LeakyReLU(_Stateless, function=activation.leaky_relu):
    """y = x where it is positive, else negative_slope * x."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self._configure(negative_slope=negative_slope, inplace=inplace)


class ELU(_Stateless, function=activation.elu):
    """y = x where it is positive, else alpha * (exp(x) - 1)."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self._configure(alpha=alpha, inplace=inplace)


class GELU(_Stateless, function=activation.gelu):
    """y = x * P(Z <= x) for a standard normal Z; `approximate="tanh"` gives the usual shortcut."""

    def __init__(self, approximate: str = "none") -> None:
        self._configure(approximate=approximate)


class SiLU(_Stateless, function=activation.silu):
    """y = x * sigmoid(x)."""

    def __init__(self, inplace: bool = False) -> None:
        self._configure(inplace=inplace)


class Softplus(_Stateless, function=activation.softplus):
    """y = log(1 + exp(beta * x)) / beta, or x where beta * x is above the threshold."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self._configure(beta=beta, threshold=threshold)


class Softmax(_Stateless, function=probabilities.softmax):
    """y = exp(x) / sum(exp(x)) along `dim`."""

    def __init__(self, dim: int | None = None) -> None:
        self._configure(dim=dim)


class LogSoftmax(_Stateless, function=probabilities.log_softmax):
    """y = log(softmax(x)) along `dim`."""

    def __init__(self, dim: int | None = None) -> None:
        self._configure(dim=dim)


class MaxPool2d(_Stateless, function=pooling.max_pool2d):
    """The maximum of each window of each channel. By default the windows do not overlap."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        self._configure(
            kernel_size=kernel_size,
            stride=kernel_size if stride is None else stride,
            padding=padding,
            dilation=dilation,
            return_indices=return_indices,
            ceil_mode=ceil_mode,
        )


class Dropout(Module):
    """In training, zeroes each element with probability p and scales the rest by 1 / (1 - p)."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"Dropout: the probability has to be between 0 and 1, but got {p}")
        self.p, self.inplace = p, inplace

    def forward(self, input: Tensor) -> Tensor:
        return dropout.dropout(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"
