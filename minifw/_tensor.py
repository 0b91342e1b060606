"""Tensor. Its methods are the ops' own functions."""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from typing import Any

from minifw import devices, dlpack, dtypes, exchange
from minifw.autograd.graph import is_tensor, register_tensor_class
from minifw.layout import Size
from minifw.ops import (
    activation,
    arithmetic,
    blocks,
    broadcasting,
    conversion,
    creation,
    diagonals,
    einsum,
    floats,
    grouping,
    indexing,
    logic,
    moments,
    norm,
    ordering,
    picking,
    probabilities,
    products,
    quantiles,
    rearranging,
    reduction,
    sampling,
    scans,
    scattering,
    selection,
    solving,
    special,
    splitting,
    tensor_types,
    trigonometry,
    unary,
    writing,
)
from minifw.ops import shape as shape_ops
from minifw.ops.arguments import Ints, Operand
from minifw.ops.autocasting import autocasts, full
from minifw.ops.elementwise import operator_methods
from minifw.ops.promotion import as_operand, is_operand
from minifw.ops.writing import in_place
from minifw.printing import format_tensor
from minifw.tensor_copying import CopyableTensor


class Tensor(CopyableTensor):
    """An array on a device, which records the ops applied to it if it requires grad.

    Make one with `minifw.tensor`, `minifw.zeros` and the like. `Tensor(data)` and `Tensor(*sizes)`
    also work, and give the default dtype.
    """

    __slots__ = ()

    def __new__(cls, *args: Any, device: devices.DeviceLike | None = None) -> Any:
        if len(args) == 1 and is_tensor(args[0]):
            tensor = args[0][...]
        elif args and (isinstance(args[0], Size) or not hasattr(args[0], "__len__")):
            tensor = creation.empty(*args, device=device)
        else:
            (data,) = args or ([],)
            tensor = creation.as_tensor(data, dtypes.get_default_dtype(), device)
        return cls._adopt(tensor)

    abs = absolute = unary.abs
    abs_ = absolute_ = in_place(unary.abs)
    prelu = activation.prelu
    relu = activation.relu
    relu_ = in_place(activation.relu)
    sigmoid = activation.sigmoid
    sigmoid_ = in_place(activation.sigmoid)
    sqrt = unary.sqrt
    sqrt_ = in_place(unary.sqrt)
    tanh = activation.tanh
    tanh_ = in_place(activation.tanh)

    add = arithmetic.add
    add_ = in_place(arithmetic.add)
    addcdiv = arithmetic.addcdiv
    addcdiv_ = in_place(arithmetic.addcdiv)
    addcmul = arithmetic.addcmul
    addcmul_ = in_place(arithmetic.addcmul)
    div = divide = true_divide = arithmetic.div
    div_ = divide_ = true_divide_ = in_place(arithmetic.div)
    floor_divide = arithmetic.floor_divide
    floor_divide_ = in_place(arithmetic.floor_divide)
    fmod = arithmetic.fmod
    fmod_ = in_place(arithmetic.fmod)
    lerp = arithmetic.lerp
    lerp_ = in_place(arithmetic.lerp)
    mul = multiply = arithmetic.mul
    mul_ = multiply_ = in_place(arithmetic.mul)
    pow = arithmetic.pow
    pow_ = in_place(arithmetic.pow)
    remainder = arithmetic.remainder
    remainder_ = in_place(arithmetic.remainder)
    square = arithmetic.square
    square_ = in_place(arithmetic.square)
    sub = subtract = arithmetic.sub
    sub_ = subtract_ = in_place(arithmetic.sub)

    unfold = blocks.unfold

    clone = conversion.clone
    contiguous = conversion.contiguous
    cpu = conversion.cpu
    cuda = conversion.cuda
    detach = conversion.detach
    is_contiguous = conversion.is_contiguous
    to = conversion.to
    type_as = conversion.type_as

    new_empty = creation.new_empty
    new_full = creation.new_full
    new_ones = creation.new_ones
    new_tensor = creation.new_tensor
    new_zeros = creation.new_zeros

    diag = diagonals.diag
    diag_embed = diagonals.diag_embed
    diagflat = diagonals.diagflat
    diagonal = diagonals.diagonal
    trace = diagonals.trace
    tril = diagonals.tril
    tril_ = in_place(diagonals.tril)
    triu = diagonals.triu
    triu_ = in_place(diagonals.triu)

    inner = einsum.inner

    item = exchange.item
    numpy = exchange.numpy
    tolist = exchange.tolist

    copysign = floats.copysign
    copysign_ = in_place(floats.copysign)
    nan_to_num = floats.nan_to_num
    nan_to_num_ = in_place(floats.nan_to_num)
    nextafter = floats.nextafter
    nextafter_ = in_place(floats.nextafter)

    bincount = grouping.bincount
    unique = grouping.unique
    unique_consecutive = grouping.unique_consecutive

    chunk = splitting.chunk
    gather = indexing.gather
    index_select = indexing.index_select
    narrow = splitting.narrow
    nonzero = indexing.nonzero
    select = splitting.select
    tensor_split = splitting.tensor_split
    unbind = splitting.unbind

    flip = rearranging.flip
    fliplr = rearranging.fliplr
    flipud = rearranging.flipud
    repeat = rearranging.repeat
    roll = rearranging.roll
    rot90 = rearranging.rot90
    tile = rearranging.tile

    allclose = logic.allclose
    bitwise_and = logic.bitwise_and
    bitwise_and_ = in_place(logic.bitwise_and)
    bitwise_left_shift = logic.bitwise_left_shift
    bitwise_left_shift_ = in_place(logic.bitwise_left_shift)
    bitwise_not = logic.bitwise_not
    bitwise_not_ = in_place(logic.bitwise_not)
    bitwise_or = logic.bitwise_or
    bitwise_or_ = in_place(logic.bitwise_or)
    bitwise_right_shift = logic.bitwise_right_shift
    bitwise_right_shift_ = in_place(logic.bitwise_right_shift)
    bitwise_xor = logic.bitwise_xor
    bitwise_xor_ = in_place(logic.bitwise_xor)
    eq = logic.eq
    eq_ = in_place(logic.eq)
    equal = logic.equal
    ge = greater_equal = logic.ge
    ge_ = greater_equal_ = in_place(logic.ge)
    gt = greater = logic.gt
    gt_ = greater_ = in_place(logic.gt)
    isclose = logic.isclose
    isfinite = logic.isfinite
    isinf = logic.isinf
    isnan = logic.isnan
    isneginf = logic.isneginf
    isposinf = logic.isposinf
    le = less_equal = logic.le
    le_ = less_equal_ = in_place(logic.le)
    lt = less = logic.lt
    lt_ = less_ = in_place(logic.lt)
    logical_and = logic.logical_and
    logical_and_ = in_place(logic.logical_and)
    logical_not = logic.logical_not
    logical_not_ = in_place(logic.logical_not)
    logical_or = logic.logical_or
    logical_or_ = in_place(logic.logical_or)
    logical_xor = logic.logical_xor
    logical_xor_ = in_place(logic.logical_xor)
    ne = not_equal = logic.ne
    ne_ = not_equal_ = in_place(logic.ne)
    signbit = logic.signbit

    norm = norm.norm

    argmax = ordering.argmax
    argmin = ordering.argmin
    argsort = ordering.argsort
    max = ordering.max
    min = ordering.min
    sort = ordering.sort
    topk = ordering.topk

    argwhere = picking.argwhere
    masked_scatter = picking.masked_scatter
    masked_scatter_ = in_place(picking.masked_scatter)
    masked_select = picking.masked_select
    repeat_interleave = picking.repeat_interleave
    take = picking.take
    take_along_dim = picking.take_along_dim

    log_softmax = probabilities.log_softmax
    softmax = probabilities.softmax

    addmm = products.addmm
    addmm_ = in_place(products.addmm)
    addmv = products.addmv
    addmv_ = in_place(products.addmv)
    baddbmm = products.baddbmm
    baddbmm_ = in_place(products.baddbmm)
    bmm = products.bmm
    cross = products.cross
    dot = vdot = products.dot
    outer = ger = products.outer
    kron = products.kron
    matmul = products.matmul
    mm = products.mm
    mv = products.mv

    kthvalue = quantiles.kthvalue
    median = quantiles.median
    nanmedian = quantiles.nanmedian
    nanquantile = quantiles.nanquantile
    quantile = quantiles.quantile

    all = reduction.all
    amax = reduction.amax
    amin = reduction.amin
    any = reduction.any
    count_nonzero = reduction.count_nonzero
    logsumexp = reduction.logsumexp
    mean = reduction.mean
    nanmean = reduction.nanmean
    nansum = reduction.nansum
    std = moments.std
    sum = reduction.sum
    var = moments.var

    bernoulli = sampling.bernoulli
    bernoulli_ = sampling.bernoulli_
    exponential_ = sampling.exponential_
    multinomial = sampling.multinomial
    normal_ = sampling.normal_
    random_ = sampling.random_
    uniform_ = sampling.uniform_

    cummax = scans.cummax
    cummin = scans.cummin
    cumprod = scans.cumprod
    cumprod_ = in_place(scans.cumprod)
    cumsum = scans.cumsum
    cumsum_ = in_place(scans.cumsum)
    diff = scans.diff
    logcumsumexp = scans.logcumsumexp
    prod = scans.prod

    index_add = scattering.index_add
    index_add_ = scattering.index_add_
    index_copy = scattering.index_copy
    index_copy_ = scattering.index_copy_
    index_fill = scattering.index_fill
    index_fill_ = scattering.index_fill_
    index_put = scattering.index_put
    index_put_ = scattering.index_put_
    scatter = scattering.scatter
    scatter_ = scattering.scatter_
    scatter_add = scattering.scatter_add
    scatter_add_ = scattering.scatter_add_
    scatter_reduce = scattering.scatter_reduce
    scatter_reduce_ = scattering.scatter_reduce_

    clamp = clip = selection.clamp
    clamp_ = clip_ = in_place(selection.clamp)
    clamp_max = selection.clamp_max
    clamp_max_ = in_place(selection.clamp_max)
    clamp_min = selection.clamp_min
    clamp_min_ = in_place(selection.clamp_min)
    fmax = selection.fmax
    fmin = selection.fmin
    masked_fill = selection.masked_fill
    masked_fill_ = in_place(selection.masked_fill)
    maximum = selection.maximum
    minimum = selection.minimum

    broadcast_to = broadcasting.broadcast_to
    expand = broadcasting.expand
    expand_as = broadcasting.expand_as
    flatten = shape_ops.flatten
    movedim = moveaxis = shape_ops.movedim
    permute = shape_ops.permute
    ravel = shape_ops.ravel
    reshape = shape_ops.reshape
    reshape_as = shape_ops.reshape_as
    squeeze = shape_ops.squeeze
    squeeze_ = shape_ops.squeeze_
    swapaxes = shape_ops.swapaxes
    transpose = swapdims = shape_ops.transpose
    t = shape_ops.t
    t_ = shape_ops.t_
    transpose_ = shape_ops.transpose_
    unflatten = shape_ops.unflatten
    unsqueeze = shape_ops.unsqueeze
    unsqueeze_ = shape_ops.unsqueeze_
    view = shape_ops.view
    view_as = shape_ops.view_as

    det = solving.det
    inverse = solving.inv
    logdet = solving.logdet
    pinverse = solving.pinverse
    slogdet = solving.slogdet

    digamma = special.digamma
    digamma_ = in_place(special.digamma)
    erf = special.erf
    erf_ = in_place(special.erf)
    erfc = special.erfc
    erfc_ = in_place(special.erfc)
    erfinv = special.erfinv
    erfinv_ = in_place(special.erfinv)
    lgamma = special.lgamma
    lgamma_ = in_place(special.lgamma)
    logaddexp = special.logaddexp
    logit = special.logit
    logit_ = in_place(special.logit)
    polygamma = special.polygamma_method
    polygamma_ = in_place(special.polygamma_method)
    xlogy = special.xlogy
    xlogy_ = in_place(special.xlogy)

    new = tensor_types.new
    type = tensor_types.with_type

    acos = arccos = trigonometry.acos
    acos_ = arccos_ = in_place(trigonometry.acos)
    acosh = arccosh = trigonometry.acosh
    acosh_ = arccosh_ = in_place(trigonometry.acosh)
    asin = arcsin = trigonometry.asin
    asin_ = arcsin_ = in_place(trigonometry.asin)
    asinh = arcsinh = trigonometry.asinh
    asinh_ = arcsinh_ = in_place(trigonometry.asinh)
    atan = arctan = trigonometry.atan
    atan_ = arctan_ = in_place(trigonometry.atan)
    atan2 = arctan2 = trigonometry.atan2
    atan2_ = arctan2_ = in_place(trigonometry.atan2)
    atanh = arctanh = trigonometry.atanh
    atanh_ = arctanh_ = in_place(trigonometry.atanh)
    cos = trigonometry.cos
    cos_ = in_place(trigonometry.cos)
    cosh = trigonometry.cosh
    cosh_ = in_place(trigonometry.cosh)
    deg2rad = trigonometry.deg2rad
    deg2rad_ = in_place(trigonometry.deg2rad)
    hypot = trigonometry.hypot
    hypot_ = in_place(trigonometry.hypot)
    rad2deg = trigonometry.rad2deg
    rad2deg_ = in_place(trigonometry.rad2deg)
    sin = trigonometry.sin
    sin_ = in_place(trigonometry.sin)
    sinh = trigonometry.sinh
    sinh_ = in_place(trigonometry.sinh)
    tan = trigonometry.tan
    tan_ = in_place(trigonometry.tan)

    ceil = unary.ceil
    ceil_ = in_place(unary.ceil)
    exp = unary.exp
    exp_ = in_place(unary.exp)
    exp2 = unary.exp2
    exp2_ = in_place(unary.exp2)
    expm1 = unary.expm1
    expm1_ = in_place(unary.expm1)
    trunc = fix = unary.trunc
    trunc_ = fix_ = in_place(unary.trunc)
    floor = unary.floor
    floor_ = in_place(unary.floor)
    frac = unary.frac
    frac_ = in_place(unary.frac)
    log = unary.log
    log_ = in_place(unary.log)
    log10 = unary.log10
    log10_ = in_place(unary.log10)
    log1p = unary.log1p
    log1p_ = in_place(unary.log1p)
    log2 = unary.log2
    log2_ = in_place(unary.log2)
    neg = negative = unary.neg
    neg_ = negative_ = in_place(unary.neg)
    positive = unary.positive
    reciprocal = unary.reciprocal
    reciprocal_ = in_place(unary.reciprocal)
    round = unary.round
    round_ = in_place(unary.round)
    rsqrt = unary.rsqrt
    rsqrt_ = in_place(unary.rsqrt)
    sign = sgn = unary.sign
    sign_ = sgn_ = in_place(unary.sign)

    copy_ = writing.copy_
    fill_ = writing.fill_
    zero_ = writing.zero_

    T = property(shape_ops.reverse_axes)
    mT = property(shape_ops.transpose_matrices)
    nelement = CopyableTensor.numel
    ndimension = CopyableTensor.dim
    _add_at = writing.add_at

    def where(self, condition: Tensor, other: Operand) -> Tensor:
        """This tensor where the condition holds, else `other`."""
        return selection.where(condition, self, other)

    def split(self, split_size: Ints, dim: builtins.int = 0) -> tuple[Tensor, ...]:
        """Views of consecutive parts: of one size, or of the listed sizes."""
        return splitting.split(self, split_size, dim)

    __add__, __radd__ = operator_methods(arithmetic.Add)
    __iadd__ = add_
    __sub__, __rsub__ = operator_methods(arithmetic.Sub)
    __isub__ = sub_
    __mul__, __rmul__ = operator_methods(arithmetic.Mul)
    __imul__ = mul_
    __truediv__, __rtruediv__ = operator_methods(arithmetic.Div)
    __rtruediv__ = autocasts(cuda=full)(__rtruediv__)  # as `reciprocal` does
    __itruediv__ = div_
    __floordiv__, __rfloordiv__ = operator_methods(arithmetic.FloorDivide)
    __ifloordiv__ = floor_divide_
    __mod__, __rmod__ = operator_methods(arithmetic.Remainder)
    __imod__ = remainder_
    __pow__, __rpow__ = map(autocasts(cuda=full), operator_methods(arithmetic.Pow))
    __ipow__ = pow_
    __and__, __rand__ = operator_methods(logic.BitwiseAnd)
    __iand__ = bitwise_and_
    __or__, __ror__ = operator_methods(logic.BitwiseOr)
    __ior__ = bitwise_or_
    __xor__, __rxor__ = operator_methods(logic.BitwiseXor)
    __ixor__ = bitwise_xor_
    __lshift__, __rlshift__ = operator_methods(logic.BitwiseLeftShift)
    __ilshift__ = bitwise_left_shift_
    __rshift__, __rrshift__ = operator_methods(logic.BitwiseRightShift)
    __irshift__ = bitwise_right_shift_
    __lt__, __gt__ = operator_methods(logic.Lt)[0], operator_methods(logic.Gt)[0]
    __le__, __ge__ = operator_methods(logic.Le)[0], operator_methods(logic.Ge)[0]
    __eq__: Any = operator_methods(logic.Eq)[0]
    __ne__: Any = operator_methods(logic.Ne)[0]
    __hash__ = object.__hash__
    __neg__ = unary.neg
    __abs__ = unary.abs
    __invert__ = logic.bitwise_not
    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    __repr__ = format_tensor

    # With this, `ndarray * tensor` is left to `__rmul__`, and stays on the tape.
    __array_priority__ = 1000
    __array__ = exchange.to_array
    __array_wrap__ = exchange.from_ufunc
    __cuda_array_interface__ = property(exchange.cuda_array_interface)
    __dlpack__ = dlpack.export

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        return self._array.__dlpack_device__()

    def __pos__(self) -> Tensor:
        return self

    def __matmul__(self, other: Any) -> Tensor:
        known = is_operand(other)
        return products.matmul(self, as_operand("matmul", other)) if known else NotImplemented

    def __rmatmul__(self, other: Any) -> Tensor:
        known = is_operand(other)
        return products.matmul(as_operand("matmul", other), self) if known else NotImplemented

    def __len__(self) -> builtins.int:
        if not self._array.ndim:
            raise TypeError("len() of a 0-d tensor")
        return len(self._array)

    def __iter__(self) -> Iterator[Tensor]:
        if not self._array.ndim:
            raise TypeError("iteration over a 0-d tensor")
        return (self[position] for position in range(len(self)))

    def __reversed__(self) -> Tensor:
        return self.flip(0)

    def __contains__(self, element: Operand) -> builtins.bool:
        if not is_operand(element):
            raise RuntimeError(f"`in` takes a Tensor or a number, not {type(element).__name__}")
        return (self == element).any().item()

    def __bool__(self) -> builtins.bool:
        if self._array.size != 1:
            raise RuntimeError(
                f"Boolean value of Tensor with {self._array.size} elements is ambiguous; use "
                ".any() or .all()"
            )
        return builtins.bool(self.item())

    def _sole_element(self) -> Any:
        if self._array.size != 1:
            raise ValueError(f"a Tensor of shape {list(self.shape)} is not one Python number")
        return self.item()

    def __int__(self) -> builtins.int:
        return builtins.int(self._sole_element())

    def __float__(self) -> builtins.float:
        return builtins.float(self._sole_element())

    def __index__(self) -> builtins.int:
        if self.is_floating_point() or self._array.size != 1:
            raise TypeError("only integer tensors of a single element can be converted to an index")
        return builtins.int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if not self._array.ndim else object.__format__(self, spec)

    # These come last, since they hide the built-in types from the rest of the class.
    double = conversion.caster(dtypes.float64)
    float = conversion.caster(dtypes.float32)
    half = conversion.caster(dtypes.float16)
    bfloat16 = conversion.caster(dtypes.bfloat16)
    long = conversion.caster(dtypes.int64)
    int = conversion.caster(dtypes.int32)
    short = conversion.caster(dtypes.int16)
    char = conversion.caster(dtypes.int8)
    byte = conversion.caster(dtypes.uint8)
    bool = conversion.caster(dtypes.bool)


register_tensor_class(Tensor)
