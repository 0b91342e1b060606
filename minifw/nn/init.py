"""Initial values for parameters. Each function fills a tensor in place, and is not recorded."""

from __future__ import annotations

import math

from minifw import linalg
from minifw._tensor import Tensor
from minifw.core.dtypes import complex128, float64
from minifw.ops.random import randperm
from minifw.random import Generator

__all__ = [
    "calculate_gain", "constant", "constant_", "dirac_", "eye_", "kaiming_normal",
    "kaiming_normal_", "kaiming_uniform", "kaiming_uniform_", "normal", "normal_", "ones_",
    "orthogonal", "orthogonal_", "sparse_", "trunc_normal_", "uniform", "uniform_",
    "xavier_normal", "xavier_normal_", "xavier_uniform", "xavier_uniform_", "zeros_",
]  # fmt: skip


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform in [a, b)."""
    tensor.detach().uniform_(a, b, generator=generator)
    return tensor


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Normally distributed."""
    tensor.detach().normal_(mean, std, generator=generator)
    return tensor


def constant_(tensor: Tensor, val: float) -> Tensor:
    """One value."""
    tensor.detach().fill_(val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    """Zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Ones."""
    return constant_(tensor, 1)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's spread that makes up for the nonlinearity after it."""
    slope = 0.01 if param is None else param
    gains = {"linear": 1, "sigmoid": 1, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}
    gains |= {f"conv{kind}{rank}d": 1 for kind in ("", "_transpose") for rank in (1, 2, 3)}
    gains["leaky_relu"] = math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in gains:
        raise ValueError(f"calculate_gain: knows {', '.join(gains)}, but not {nonlinearity!r}")
    return gains[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim < 2:
        raise ValueError(f"fan in and fan out need 2 or more dimensions, not {list(tensor.shape)}")
    taps = math.prod(tensor.shape[2:])
    return tensor.shape[1] * taps, tensor.shape[0] * taps


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"the mode is 'fan_in' or 'fan_out', not {mode!r}")
    return _calculate_fan_in_and_fan_out(tensor)[mode == "fan_out"]


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fan = _calculate_correct_fan(tensor, mode)
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fan, 1))


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform, with standard deviation gain / sqrt(fan). `a` is the leaky ReLU's slope."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal, with standard deviation gain / sqrt(fan). `a` is the leaky ReLU's slope."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform, with standard deviation gain * sqrt(2 / (fan in + fan out))."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal, with standard deviation gain * sqrt(2 / (fan in + fan out))."""
    return normal_(tensor, 0, _xavier_std(tensor, gain), generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Normally distributed, within [a, b]. Draws are repeated until they are acceptable."""
    if not (a < b and std > 0):
        raise ValueError(f"trunc_normal_: needs a < b and std > 0, but got {a}, {b} and {std}")
    low, high = (math.erf((bound - mean) / (std * math.sqrt(2))) for bound in (a, b))
    peak = min(max(mean, a), b)

    def propose() -> tuple[Tensor, Tensor]:
        draws = tensor.new_empty(tensor.shape)
        if high - low > 0.6:  # at least 30% of normal draws land inside
            return draws.normal_(mean, std, generator=generator), (draws < a) | (draws > b)
        draws.uniform_(a, b, generator=generator)
        log_chance = ((peak - mean) ** 2 - (draws - mean) ** 2) / (2 * std**2)
        return draws, uniform_(draws.clone(), generator=generator).log() > log_chance

    values, pending = propose()
    while not tensor.is_meta and pending.any():
        draws, rejected = propose()
        values, pending = draws.where(pending, values), pending & rejected
    tensor.detach().copy_(values)
    return tensor


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """A random matrix [first axis, the others] with orthonormal rows or columns, times gain."""
    fan_in, _ = _calculate_fan_in_and_fan_out(tensor)
    if tensor.is_meta:
        return tensor
    normals = normal_(tensor.new_empty(len(tensor), fan_in), generator=generator)
    draws = normals.to(complex128 if tensor.is_complex() else float64)
    wide = len(tensor) < fan_in
    q, r = linalg.qr(draws.T if wide else draws)
    q *= gain * r.diagonal().sgn()  # with these signs, all such matrices are equally likely
    tensor.detach().copy_((q.T if wide else q).reshape(tensor.shape))
    return tensor


def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """A normally distributed matrix, with that share of each column set to zero."""
    if tensor.ndim != 2:
        raise ValueError(f"sparse_: needs a matrix, but got {list(tensor.shape)}")
    for column in () if tensor.is_meta else normal_(tensor, 0, std, generator).detach().T:
        rows = randperm(
            len(column), generator=generator, device=generator.device if generator else None
        )
        column[rows[: math.ceil(sparsity * len(column))]] = 0
    return tensor


def eye_(tensor: Tensor) -> Tensor:
    """The identity matrix, so that a linear layer passes its input on."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_: needs a matrix, but got {list(tensor.shape)}")
    zeros_(tensor).detach().diagonal().fill_(1)
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """A one in the middle of each channel's own filter, so that a convolution copies."""
    if tensor.ndim not in (3, 4, 5) or len(tensor) % groups:
        raise ValueError(
            f"dirac_: {list(tensor.shape)} is no convolution's weight with groups={groups}"
        )
    middles = zeros_(tensor).detach()[:, :, *(size // 2 for size in tensor.shape[2:])]
    for group in middles.chunk(groups):
        eye_(group)
    return tensor


# The older spellings.
constant, normal, uniform, orthogonal = constant_, normal_, uniform_, orthogonal_
kaiming_normal, kaiming_uniform = kaiming_normal_, kaiming_uniform_
xavier_normal, xavier_uniform = xavier_normal_, xavier_uniform_
