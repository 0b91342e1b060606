"""Which dtypes each op takes. The test suite holds this table to the ops, in both directions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import minifw
from minifw import devices, dtypes

ALL = tuple(dtypes.BY_NAME.values())
FLOATS = tuple(dtype for dtype in ALL if dtype.is_floating_point)
FULL_FLOATS = (dtypes.float64, dtypes.float32)
NUMBERS = tuple(dtype for dtype in ALL if dtype is not dtypes.bool)
BITS = tuple(dtype for dtype in ALL if dtype not in FLOATS)
INTEGERS = tuple(dtype for dtype in BITS if dtype is not dtypes.bool)

# `F.` stands for `nn.functional.`. Every device takes the same dtypes.
_OPS = {
    ALL: """
        F.activation F.embedding F.pad F.unfold Tensor.__getitem__ Tensor.__setitem__ Tensor.repeat
        Tensor.unfold acos acosh add all amax amin any argmax argmin argsort argwhere asin asinh
        atan atan2 atanh atleast_1d atleast_2d atleast_3d broadcast_tensors broadcast_to cat chunk
        clamp clamp_max clamp_min clone column_stack copysign cos cosh count_nonzero cummax cummin
        cumprod cumsum deg2rad diag diag_embed diagflat diagonal diff digamma div dstack eq erf erfc
        erfinv exp exp2 expm1 flatten flip fliplr flipud fmax fmin gather ge gt hstack index_add
        index_copy index_fill index_put index_select isclose isfinite isinf isnan isneginf isposinf
        kron le lgamma log log10 log1p log2 logical_and logical_not logical_or logical_xor logit
        logsumexp lt masked_fill masked_scatter masked_select max maximum meshgrid min minimum
        movedim mul nan_to_num nansum narrow ne nonzero outer permute pixel_shuffle pixel_unshuffle
        polygamma prod rad2deg ravel reciprocal repeat_interleave reshape roll rot90 rsqrt scatter
        scatter_add scatter_reduce select sigmoid sign signbit sin sinh sort split sqrt square
        squeeze stack sum t take take_along_dim tan tanh tensor_split tile topk transpose tril triu
        unbind unflatten unique unique_consecutive unsqueeze vstack where xlogy
    """,
    NUMBERS: """
        F.adaptive_max_pool1d F.adaptive_max_pool2d F.adaptive_max_pool3d F.avg_pool1d F.avg_pool2d
        F.avg_pool3d F.bilinear F.conv1d F.conv2d F.conv3d F.conv_transpose1d F.conv_transpose2d
        F.conv_transpose3d F.fold F.hardtanh F.linear F.margin_ranking_loss F.max_pool1d
        F.max_pool2d F.max_pool3d F.pairwise_distance F.relu6 F.softsign F.triplet_margin_loss abs
        addcmul addmm addmv baddbmm bmm bucketize ceil cross dot einsum floor floor_divide fmod
        inner isin kthvalue matmul median mm mv nanmedian neg positive pow relu remainder round rsub
        searchsorted sub tensordot threshold trace trunc
    """,
    FLOATS: """
        F.adaptive_avg_pool1d F.adaptive_avg_pool2d F.adaptive_avg_pool3d F.batch_norm
        F.binary_cross_entropy F.binary_cross_entropy_with_logits F.conv2d_relu F.cosine_similarity
        F.cross_entropy F.dropout F.elu F.gelu F.glu F.group_norm F.hardsigmoid F.hardswish
        F.huber_loss F.instance_norm F.interpolate F.kl_div F.l1_loss F.layer_norm F.leaky_relu
        F.logsigmoid F.mish F.mse_loss F.nll_loss F.normalize F.rms_norm
        F.scaled_dot_product_attention F.silu F.smooth_l1_loss F.softmin F.softplus addcdiv cdist
        celu frac hypot lerp linalg.matrix_norm linalg.norm linalg.vecdot linalg.vector_norm
        log_softmax logaddexp logcumsumexp mean nanmean nextafter norm prelu selu softmax std
        std_mean var var_mean
    """,
    FULL_FLOATS: """
        det linalg.cholesky linalg.eigh linalg.eigvalsh linalg.inv linalg.lstsq linalg.pinv
        linalg.solve linalg.solve_triangular linalg.svdvals logdet nanquantile quantile slogdet
    """,
    BITS: """
        bitwise_and bitwise_not bitwise_or bitwise_xor
    """,
    INTEGERS: """
        bincount bitwise_left_shift bitwise_right_shift
    """,
}
_TABLE = {name: supported for supported, names in _OPS.items() for name in names.split()}


def resolve(name: str) -> Callable[..., Any]:
    """The function that a name in the table stands for."""
    return operator.attrgetter(name.replace("F.", "nn.functional."))(minifw)


def supported_ops() -> list[str]:
    """The names of the ops in the table, such as `"add"`, `"F.gelu"` and `"Tensor.repeat"`."""
    return sorted(_TABLE)


def supported_dtypes(
    op: str | Callable[..., Any], device: devices.DeviceLike = "cpu"
) -> tuple[dtypes.dtype, ...]:
    """The dtypes that a built-in op, given by its name or as itself, takes on a device."""
    devices.device(device)  # it must exist, though all take the same
    names = (op, f"F.{op}", f"Tensor.{op}") if isinstance(op, str) else _TABLE
    for name in names:
        if name in _TABLE and (isinstance(op, str) or resolve(name) is op):
            return _TABLE[name]
    raise KeyError(f"{op!r} is not one of minifw's ops; supported_ops() lists them")
