"""minifw: PyTorch's programming model in a small, readable package on NumPy and CuPy."""

import typing as _typing

import numpy as _numpy  # noqa: F401  (it loads faster from here than deep within other imports)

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
from minifw.dlpack import from_dlpack, to_dlpack
from minifw.layout import (
    Size, channels_last, contiguous_format, memory_format, preserve_format, strided,
)
from minifw.lazy import loader as _loader
from minifw.legacy import (
    BFloat16Tensor, BoolTensor, ByteTensor, CharTensor, DoubleTensor, FloatTensor, HalfTensor,
    IntTensor, LongTensor, ShortTensor, set_default_tensor_type,
)
from minifw.limits import finfo, iinfo
from minifw.ops.activation import (
    celu, celu_, prelu, relu, relu_, selu, selu_, sigmoid, tanh, threshold, threshold_,
)
from minifw.ops.unary import sqrt
from minifw.ops.unary import abs, abs as absolute
from minifw.ops.arithmetic import (
    add, addcdiv, addcmul, div, div as divide, div as true_divide, floor_divide, fmod, lerp, mul,
    mul as multiply, pow, remainder, rsub, square, sub, sub as subtract,
)
from minifw.ops.blocks import pixel_shuffle, pixel_unshuffle
from minifw.ops.cdist import cdist
from minifw.ops.conversion import clone, detach
from minifw.ops.creation import (
    arange, as_tensor, empty, empty_like, eye, from_numpy, full, full_like, linspace, logspace,
    ones, ones_like, tensor, zeros, zeros_like,
)
from minifw.ops.diagonals import diag, diag_embed, diagflat, diagonal, trace, tril, triu
from minifw.ops.dropout import plain_dropout as dropout
from minifw.ops.einsum import einsum, inner, tensordot
from minifw.ops.floats import copysign, nan_to_num, nextafter
from minifw.ops.grouping import bincount, bucketize, searchsorted, unique, unique_consecutive
from minifw.ops.indexing import gather, index_select, nonzero
from minifw.ops.splitting import chunk, narrow, select, split, tensor_split, unbind
from minifw.ops.joining import (
    cat, cat as concat, cat as concatenate, column_stack, dstack, hstack, stack, vstack,
    vstack as row_stack,
)
from minifw.ops.rearranging import flip, fliplr, flipud, roll, rot90, tile
from minifw.ops.logic import (
    allclose, bitwise_and, bitwise_left_shift, bitwise_not, bitwise_or, bitwise_right_shift,
    bitwise_xor, eq, equal, ge, ge as greater_equal, gt, gt as greater, isclose, isfinite, isinf,
    isnan, isneginf, isposinf, le, le as less_equal, logical_and, logical_not, logical_or,
    logical_xor, lt, lt as less, ne, ne as not_equal, signbit,
)
from minifw.ops.norm import norm
from minifw.ops.ordering import argmax, argmin, argsort, max, min, sort, topk
from minifw.ops.picking import (
    argwhere, isin, masked_scatter, masked_select, repeat_interleave, take, take_along_dim,
)
from minifw.ops.probabilities import log_softmax, softmax
from minifw.ops.products import (
    addmm, addmv, baddbmm, bmm, cross, dot, dot as vdot, kron, matmul, mm, mv, outer, outer as ger,
)
from minifw.ops.promotion import result_type
from minifw.ops.quantiles import kthvalue, median, nanmedian, nanquantile, quantile
from minifw.ops.reduction import (
    all, amax, amin, any, count_nonzero, logsumexp, mean, nanmean, nansum, sum,
)
from minifw.ops.moments import std, std_mean, var, var_mean
from minifw.ops.sampling import (
    bernoulli, multinomial, normal, rand, rand_like, randint, randint_like, randn, randn_like,
    randperm,
)
from minifw.ops.scans import cummax, cummin, cumprod, cumsum, diff, logcumsumexp, prod
from minifw.ops.scattering import (
    index_add, index_copy, index_fill, index_put, scatter, scatter_add, scatter_reduce,
)
from minifw.ops.selection import (
    clamp, clamp as clip, clamp_max, clamp_min, fmax, fmin, masked_fill, maximum, minimum, where,
)
from minifw.ops.shape import (
    atleast_1d, atleast_2d, atleast_3d, flatten, movedim, movedim as moveaxis, permute, ravel,
    reshape, squeeze, swapaxes, t, transpose, transpose as swapdims, unflatten, unsqueeze,
)
from minifw.ops.broadcasting import broadcast_shapes, broadcast_tensors, broadcast_to, meshgrid
from minifw.ops.solving import det, inv as inverse, logdet, pinverse, slogdet
from minifw.ops.special import (
    digamma, erf, erfc, erfinv, lgamma, logaddexp, logit, polygamma, xlogy,
)
from minifw.ops.trigonometry import (
    acos, acos as arccos, acosh, acosh as arccosh, asin, asin as arcsin, asinh, asinh as arcsinh,
    atan, atan as arctan, atan2, atan2 as arctan2, atanh, atanh as arctanh, cos, cosh, deg2rad,
    hypot, rad2deg, sin, sinh, tan,
)
from minifw.ops.unary import (
    ceil, exp, exp2, expm1, floor, frac, log, log10, log1p, log2, neg, neg as negative, positive,
    reciprocal, round, rsqrt, sign, sign as sgn, trunc, trunc as fix,
)
from minifw.printing import set_printoptions
from minifw.random import (
    Generator, default_generator, get_rng_state, initial_seed, manual_seed, seed, set_rng_state,
)
from minifw.ops.sparse import SelectedRows

if _typing.TYPE_CHECKING:
    from minifw import (
        amp, compat, cpu, cuda, distributed, distributions, linalg, nn, optim, profiler, special,
        testing, utils, vision,
    )
    from minifw.amp import GradScaler
    from minifw.amp.autocast_mode import (
        autocast, clear_autocast_cache, get_autocast_cpu_dtype, get_autocast_dtype,
        get_autocast_gpu_dtype, is_autocast_cpu_enabled, is_autocast_enabled,
    )
    from minifw.compat.settings import (
        accelerator, are_deterministic_algorithms_enabled, get_float32_matmul_precision,
        is_deterministic_algorithms_warn_only_enabled, mps,
        set_float32_matmul_precision, use_deterministic_algorithms, version, xpu,
    )
    from minifw.inspection.anomaly import is_anomaly_enabled
    from minifw.inspection.layers import summary
    from minifw.inspection.tape import draw_graph
    from minifw.serialization import load, save
# isort: on
# fmt: on

__version__ = "0.1.0"

double, float, half = float64, float32, float16
long, int, short = int64, int32, int16
numel, is_floating_point = Tensor.numel, Tensor.is_floating_point
is_complex = Tensor.is_complex
spmm = mm

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor",
    "Generator", "GradScaler", "HalfTensor", "IntTensor", "LongTensor", "SelectedRows",
    "ShortTensor", "Size", "Tensor", "abs", "abs_", "absolute", "accelerator", "acos", "acos_",
    "acosh", "acosh_", "add", "addcdiv", "addcmul", "addmm", "addmv", "all", "allclose", "amax",
    "amin", "amp", "any", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "are_deterministic_algorithms_enabled", "argmax", "argmin", "argsort", "argwhere",
    "as_tensor", "asin", "asin_", "asinh", "asinh_", "atan", "atan2", "atan_", "atanh", "atanh_",
    "atleast_1d", "atleast_2d", "atleast_3d", "autocast", "autograd", "backends", "baddbmm",
    "bernoulli", "bfloat16", "bincount", "bitwise_and", "bitwise_left_shift", "bitwise_not",
    "bitwise_or", "bitwise_right_shift", "bitwise_xor", "bmm", "bool", "broadcast_shapes",
    "broadcast_tensors", "broadcast_to", "bucketize", "can_cast", "cat", "cdist", "ceil", "ceil_",
    "celu", "celu_", "channels_last", "chunk", "clamp", "clamp_", "clamp_max", "clamp_max_",
    "clamp_min", "clamp_min_", "clear_autocast_cache", "clip", "clone", "column_stack", "compat",
    "concat", "concatenate", "contiguous_format", "copysign", "cos", "cos_", "cosh", "cosh_",
    "count_nonzero", "cpu", "cross", "cuda", "cummax", "cummin", "cumprod", "cumsum",
    "default_generator", "deg2rad", "det", "detach", "device", "diag", "diag_embed", "diagflat",
    "diagonal", "diff", "digamma", "distributed", "distributions", "div", "divide", "dot", "double",
    "draw_graph", "dropout", "dstack", "dtype", "e", "einsum", "empty", "empty_like", "enable_grad",
    "eq", "equal", "erf", "erf_", "erfc", "erfc_", "erfinv", "exp", "exp2", "exp2_", "exp_",
    "expm1", "expm1_", "eye", "fill_", "finfo", "fix", "flatten", "flip", "fliplr", "flipud",
    "float", "float16", "float32", "float64", "floor", "floor_", "floor_divide", "fmax", "fmin",
    "fmod", "frac", "frac_", "from_dlpack", "from_numpy", "full", "full_like", "gather", "ge",
    "ger", "get_autocast_cpu_dtype", "get_autocast_dtype", "get_autocast_gpu_dtype",
    "get_default_dtype", "get_float32_matmul_precision", "get_num_threads", "get_rng_state",
    "greater", "greater_equal", "gt", "half", "hstack", "hypot", "iinfo", "index_add", "index_copy",
    "index_fill", "index_put", "index_put_", "index_select", "inf", "inference_mode",
    "initial_seed", "inner", "int", "int8", "int16", "int32", "int64", "inverse",
    "is_anomaly_enabled", "is_autocast_cpu_enabled", "is_autocast_enabled", "is_complex",
    "is_deterministic_algorithms_warn_only_enabled", "is_floating_point", "is_grad_enabled",
    "is_inference_mode_enabled", "is_tensor", "isclose", "isfinite", "isin", "isinf", "isnan",
    "isneginf", "isposinf", "kron", "kthvalue", "le", "lerp", "less", "less_equal", "lgamma",
    "linalg", "linspace", "load", "log", "log1p", "log1p_", "log2", "log2_", "log10", "log10_",
    "log_", "log_softmax", "logaddexp", "logcumsumexp", "logdet", "logical_and", "logical_not",
    "logical_or", "logical_xor", "logit", "logit_", "logspace", "logsumexp", "long", "lt",
    "manual_seed", "masked_fill", "masked_scatter", "masked_select", "matmul", "max", "maximum",
    "mean", "median", "memory_format", "meshgrid", "min", "minimum", "mm", "moveaxis", "movedim",
    "mps", "mul", "multinomial", "multiply", "mv", "nan", "nan_to_num", "nan_to_num_", "nanmean",
    "nanmedian", "nanquantile", "nansum", "narrow", "ne", "neg", "neg_", "negative", "nextafter",
    "nn", "no_grad", "nonzero", "norm", "normal", "not_equal", "numel", "ones", "ones_like",
    "optim", "outer", "permute", "pi", "pinverse", "pixel_shuffle", "pixel_unshuffle", "polygamma",
    "positive", "pow", "prelu", "preserve_format", "prod", "profiler", "promote_types", "quantile",
    "rad2deg", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like", "random",
    "randperm", "ravel", "reciprocal", "reciprocal_", "relu", "relu_", "remainder",
    "repeat_interleave", "reshape", "result_type", "roll", "rot90", "round", "round_", "row_stack",
    "rsqrt", "rsqrt_", "rsub", "save", "scatter", "scatter_add", "scatter_reduce", "searchsorted",
    "seed", "select", "selu", "selu_", "serialization", "set_default_dtype",
    "set_default_tensor_type", "set_float32_matmul_precision", "set_grad_enabled",
    "set_num_threads", "set_printoptions", "set_rng_state", "sgn", "short", "sigmoid", "sigmoid_",
    "sign", "signbit", "sin", "sin_", "sinh", "sinh_", "slogdet", "softmax", "sort", "special",
    "split", "spmm", "sqrt", "sqrt_", "square", "square_", "squeeze", "stack", "std", "std_mean",
    "strided", "sub", "subtract", "sum", "summary", "swapaxes", "swapdims", "t", "take",
    "take_along_dim", "tan", "tan_", "tanh", "tanh_", "tensor", "tensor_split", "tensordot",
    "testing", "threshold", "threshold_", "tile", "to_dlpack", "topk", "trace", "transpose", "tril",
    "triu", "true_divide", "trunc", "trunc_", "uint8", "unbind", "unflatten", "unique",
    "unique_consecutive", "unsqueeze", "use_deterministic_algorithms", "utils", "var", "var_mean",
    "vdot", "version", "vision", "vstack", "where", "xlogy", "xlogy_", "xpu", "zero_", "zeros",
    "zeros_like",
]  # fmt: skip

# Most in-place functions are Tensor's methods.
globals().update({n: getattr(Tensor, n) for n in set(__all__) - set(globals()) if n.endswith("_")})

__getattr__ = _loader(
    __name__,
    "amp compat cpu cuda distributed distributions linalg nn optim profiler serialization special "
    "testing utils vision",
    {
        "amp": "GradScaler",
        "amp.autocast_mode": "autocast clear_autocast_cache get_autocast_cpu_dtype "
        "get_autocast_dtype get_autocast_gpu_dtype is_autocast_cpu_enabled is_autocast_enabled",
        "compat.settings": "accelerator are_deterministic_algorithms_enabled mps version xpu "
        "is_deterministic_algorithms_warn_only_enabled "
        "get_float32_matmul_precision set_float32_matmul_precision use_deterministic_algorithms",
        "inspection.anomaly": "is_anomaly_enabled",
        "inspection.layers": "summary",
        "inspection.tape": "draw_graph",
        "serialization": "load save",
    },
)
