"""minifw: PyTorch's programming model in a small, readable package on NumPy and CuPy."""

import importlib as _importlib
import typing as _typing

# fmt: off
# isort: off
from math import e, inf, nan, pi
from minifw import autograd, backends, random
from minifw._tensor import Tensor
from minifw.autograd.grad_mode import (
    enable_grad, inference_mode, is_grad_enabled, is_inference_mode_enabled, no_grad,
    set_grad_enabled,
)
from minifw.autograd.graph import is_tensor
from minifw.backends.native import get_num_threads, set_num_threads
from minifw.devices import device
from minifw.dtypes import (
    bfloat16, bool, can_cast, dtype, float16, float32, float64, get_default_dtype, int16, int32,
    int64, int8, promote_types, set_default_dtype, uint8,
)
from minifw.exchange import from_dlpack
from minifw.layout import (
    Size, channels_last, contiguous_format, memory_format, preserve_format, strided,
)
from minifw.ops.activation import abs, relu, sigmoid, sqrt, tanh
from minifw.ops.arithmetic import (
    add, addcdiv, addcmul, div, floor_divide, lerp, mul, pow, remainder, square, sub,
)
from minifw.ops.conversion import clone, detach
from minifw.ops.creation import (
    arange, as_tensor, empty, empty_like, eye, from_numpy, full, full_like, linspace, ones,
    ones_like, tensor, zeros, zeros_like,
)
from minifw.ops.indexing import chunk, gather, index_select, narrow, nonzero, select, split, unbind
from minifw.ops.joining import cat, cat as concat, flip, stack
from minifw.ops.logic import (
    allclose, bitwise_and, bitwise_left_shift, bitwise_not, bitwise_or, bitwise_right_shift,
    bitwise_xor, eq, equal, ge, gt, isclose, isfinite, isinf, isnan, le, logical_and, logical_not,
    logical_or, logical_xor, lt, ne,
)
from minifw.ops.normalization import log_softmax, softmax
from minifw.ops.ordering import argmax, argmin, argsort, max, min, sort, topk
from minifw.ops.products import bmm, dot, matmul, mm, mv, outer
from minifw.ops.promotion import result_type
from minifw.ops.reduction import all, amax, amin, any, cumsum, logsumexp, mean, norm, std, sum, var
from minifw.ops.sampling import bernoulli, rand, rand_like, randint, randn, randn_like, randperm
from minifw.ops.selection import (
    clamp, clamp as clip, clamp_max, clamp_min, masked_fill, maximum, minimum, where,
)
from minifw.ops.shape import (
    broadcast_to, flatten, movedim, permute, reshape, squeeze, t, transpose, unflatten, unsqueeze,
)
from minifw.ops.unary import (
    acos, asin, atan, ceil, cos, cosh, erf, exp, expm1, floor, log, log10, log1p, log2, neg,
    reciprocal, round, rsqrt, sign, sin, sinh, tan, trunc,
)
from minifw.printing import set_printoptions
from minifw.random import (
    Generator, default_generator, get_rng_state, initial_seed, manual_seed, seed, set_rng_state,
)
# isort: on
# fmt: on

if _typing.TYPE_CHECKING:
    from minifw import cuda, nn, optim, testing

__version__ = "0.1.0"

double, float, half = float64, float32, float16
long, int, short = int64, int32, int16
numel, is_floating_point = Tensor.numel, Tensor.is_floating_point
is_complex = Tensor.is_complex

__all__ = [
    "Generator", "Size", "Tensor", "abs", "acos", "add", "addcdiv", "addcmul", "all", "allclose",
    "amax", "amin", "any", "arange", "argmax", "argmin", "argsort", "as_tensor", "asin", "atan",
    "autograd", "backends", "bernoulli", "bfloat16", "bitwise_and", "bitwise_left_shift",
    "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "bmm", "bool",
    "broadcast_to", "can_cast", "cat", "ceil", "channels_last", "chunk", "clamp", "clamp_max",
    "clamp_min", "clip", "clone", "concat", "contiguous_format", "cos", "cosh", "cuda", "cumsum",
    "default_generator", "detach", "device", "div", "dot", "double", "dtype", "e", "empty",
    "empty_like", "enable_grad", "eq", "equal", "erf", "exp", "expm1", "eye", "flatten", "flip",
    "float", "float16", "float32", "float64", "floor", "floor_divide", "from_dlpack", "from_numpy",
    "full", "full_like", "gather", "ge", "get_default_dtype", "get_num_threads", "get_rng_state",
    "gt", "half", "index_select", "inf", "inference_mode", "initial_seed", "int", "int8", "int16",
    "int32", "int64", "is_complex", "is_floating_point", "is_grad_enabled",
    "is_inference_mode_enabled", "is_tensor", "isclose", "isfinite", "isinf", "isnan", "le", "lerp",
    "linspace", "log", "log1p", "log2", "log10", "log_softmax", "logical_and", "logical_not",
    "logical_or", "logical_xor", "logsumexp", "long", "lt", "manual_seed", "masked_fill", "matmul",
    "max", "maximum", "mean", "memory_format", "min", "minimum", "mm", "movedim", "mul", "mv",
    "nan", "narrow", "ne", "neg", "nn", "no_grad", "nonzero", "norm", "numel", "ones", "ones_like",
    "optim", "outer", "permute", "pi", "pow", "preserve_format", "promote_types", "rand",
    "rand_like", "randint", "randn", "randn_like", "random", "randperm", "reciprocal", "relu",
    "remainder", "reshape", "result_type", "round", "rsqrt", "seed", "select", "set_default_dtype",
    "set_grad_enabled", "set_num_threads", "set_printoptions", "set_rng_state", "short", "sigmoid",
    "sign", "sin", "sinh", "softmax", "sort", "split", "sqrt", "square", "squeeze", "stack", "std",
    "strided", "sub", "sum", "t", "tan", "tanh", "tensor", "testing", "topk", "transpose", "trunc",
    "uint8", "unbind", "unflatten", "unsqueeze", "var", "where", "zeros", "zeros_like",
]  # fmt: skip


def __getattr__(name: str) -> _typing.Any:
    # The public names that are not bound above are subpackages, which load on first use.
    if name in __all__:
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
