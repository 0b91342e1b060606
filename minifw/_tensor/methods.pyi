# Written by docs/tools/generate.py.
# fmt: off
"""The ops as methods. `methods.pyi` spells them out, for editors and type checkers."""

from collections.abc import Callable
from collections.abc import Sequence
from minifw._tensor import Tensor
from minifw._tensor.storage import TypedStorage
from minifw._tensor.storage import UntypedStorage
from minifw.backends.arrays import Shape
from minifw.core import devices
from minifw.core import dtypes
from minifw.core import layout
from minifw.core.layout import memory_format
from minifw.ops.array.creation import Options
from minifw.ops.base.arguments import Dims
from minifw.ops.base.arguments import Ints
from minifw.ops.base.arguments import Operand
from minifw.ops.linalg.factorizations import OlderSvdResult
from minifw.ops.linalg.qr import GeqrfResult
from minifw.ops.linalg.qr import QrResult
from minifw.ops.linalg.solving import SlogdetResult
from minifw.ops.linalg.solving import TriangularSolveResult
from minifw.ops.math.exponents import Parts
from minifw.ops.reduce.histograms import Histogram
from minifw.ops.reduce.sorting import Extremes
from minifw.ops.reduce.sorting import Found
from minifw.random import Generator
from typing import Any
from typing import Unpack
import builtins

class Methods:
    def abs(self, *, out: Tensor | None = None) -> Tensor:
        """The absolute value of each element."""
    def abs_(self) -> Tensor:
        """`abs`, in place."""
    absolute = abs
    absolute_ = abs_
    def acos(self, *, out: Tensor | None = None) -> Tensor:
        """The inverse cosine of each element."""
    def acos_(self) -> Tensor:
        """`acos`, in place."""
    def acosh(self, *, out: Tensor | None = None) -> Tensor:
        """The inverse hyperbolic cosine of each element."""
    def acosh_(self) -> Tensor:
        """`acosh`, in place."""
    def add(self, other: Operand, *, alpha: builtins.float = 1, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
        """input + alpha * other. `axis` is the axis of `input` that the first of `other` meets."""
    def add_(self, other: Operand, *, alpha: builtins.float = 1, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
        """`add`, in place."""
    def addbmm(self, batch1: Tensor, batch2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1, out: Tensor | None = None) -> Tensor:
        """Like `addmm`, for the sum of the products of two equally long batches of matrices."""
    def addbmm_(self, batch1: Tensor, batch2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
        """`addbmm`, in place."""
    def addcdiv(self, tensor1: Tensor, tensor2: Tensor, *, value: builtins.float = 1, out: Tensor | None = None) -> Tensor:
        """input + value * tensor1 / tensor2."""
    def addcdiv_(self, tensor1: Tensor, tensor2: Tensor, *, value: builtins.float = 1) -> Tensor:
        """`addcdiv`, in place."""
    def addcmul(self, tensor1: Tensor, tensor2: Tensor, *, value: builtins.float = 1, out: Tensor | None = None) -> Tensor:
        """input + value * tensor1 * tensor2."""
    def addcmul_(self, tensor1: Tensor, tensor2: Tensor, *, value: builtins.float = 1) -> Tensor:
        """`addcmul`, in place."""
    def addmm(self, mat1: Tensor, mat2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1, out: Tensor | None = None) -> Tensor:
        """beta * input + alpha * mm(mat1, mat2). If beta is 0, not even a NaN in the input counts."""
    def addmm_(self, mat1: Tensor, mat2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
        """`addmm`, in place."""
    def addmv(self, mat: Tensor, vec: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1, out: Tensor | None = None) -> Tensor:
        """Like `addmm`, for the product of a matrix and a vector."""
    def addmv_(self, mat: Tensor, vec: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
        """`addmv`, in place."""
    def addr(self, vec1: Tensor, vec2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1, out: Tensor | None = None) -> Tensor:
        """Like `addmm`, for the outer product of two vectors."""
    def addr_(self, vec1: Tensor, vec2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
        """`addr`, in place."""
    def adjoint(self) -> Tensor:
        """The conjugate transpose of each matrix. It is also the attribute `mH`, and for one `H`."""
    def all(self, dim: Dims = None, keepdim: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
        """Whether every element over `dim`, or of the whole tensor, is nonzero."""
    def allclose(self, other: Tensor, rtol: builtins.float = 1e-05, atol: builtins.float = 1e-08, equal_nan: builtins.bool = False) -> builtins.bool:
        """Whether all elements are close, in the sense of `isclose`."""
    def amax(self, dim: Dims = None, keepdim: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
        """The largest value over `dim`, or of everything."""
    def amin(self, dim: Dims = None, keepdim: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
        """The smallest value over `dim`, or of everything."""
    def aminmax(self, *, dim: builtins.int | None = None, keepdim: builtins.bool = False, out: Any = None) -> Extremes:
        """The smallest and the largest value along `dim`, or of everything."""
    def angle(self, *, out: Tensor | None = None) -> Tensor:
        """The angle of each number in the complex plane, in [-π, π]."""
    def any(self, dim: Dims = None, keepdim: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
        """Whether some element over `dim`, or of the whole tensor, is nonzero."""
    def apply_(self, callable: Callable[[Any], Any]) -> Tensor:
        """Replace each element of a CPU tensor by a Python function of it. This is slow."""
    arccos = acos
    arccos_ = acos_
    arccosh = acosh
    arccosh_ = acosh_
    def arcsin(self, *, out: Tensor | None = None) -> Tensor:
        """The inverse sine of each element."""
    def arcsin_(self) -> Tensor:
        """`asin`, in place."""
    def arcsinh(self, *, out: Tensor | None = None) -> Tensor:
        """The inverse hyperbolic sine of each element."""
    def arcsinh_(self) -> Tensor:
        """`asinh`, in place."""
    def arctan(self, *, out: Tensor | None = None) -> Tensor:
        """The inverse tangent of each element."""
    def arctan2(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The angle of the point (other, input), in [-π, π]."""
    def arctan2_(self, other: Tensor) -> Tensor:
        """`atan2`, in place."""
    def arctan_(self) -> Tensor:
        """`atan`, in place."""
    def arctanh(self, *, out: Tensor | None = None) -> Tensor:
        """The inverse hyperbolic tangent of each element."""
    def arctanh_(self) -> Tensor:
        """`atanh`, in place."""
    def argmax(self, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
        """The position of the first maximum along `dim`, or in the flattened tensor."""
    def argmin(self, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
        """The position of the first minimum along `dim`, or in the flattened tensor."""
    def argsort(self, dim: builtins.int = -1, descending: builtins.bool = False, *, stable: builtins.bool = False) -> Tensor:
        """The positions that sort the tensor along `dim`. It is stable; NaN counts as largest."""
    def argwhere(self) -> Tensor:
        """The positions of the nonzero elements, one row each."""
    def as_strided(self, size: Sequence[builtins.int], stride: Sequence[builtins.int], storage_offset: builtins.int | None = None) -> Tensor:
        """Any view of the input's storage. One whose elements overlap in part refuses writes."""
    def as_strided_(self, size: Sequence[builtins.int], stride: Sequence[builtins.int], storage_offset: builtins.int | None = None) -> Tensor:
        """`as_strided`, in place. The tensor must not require grad."""
    def as_strided_scatter(self, src: Tensor, size: Sequence[builtins.int], stride: Sequence[builtins.int], storage_offset: builtins.int | None = None) -> Tensor:
        """A copy of the input, with `src` in the place of that `as_strided` view of it."""
    asin = arcsin
    asin_ = arcsin_
    asinh = arcsinh
    asinh_ = arcsinh_
    atan = arctan
    atan2 = arctan2
    atan2_ = arctan2_
    atan_ = arctan_
    atanh = arctanh
    atanh_ = arctanh_
    def baddbmm(self, batch1: Tensor, batch2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1, out: Tensor | None = None) -> Tensor:
        """Like `addmm`, for two equally long batches of matrices."""
    def baddbmm_(self, batch1: Tensor, batch2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
        """`baddbmm`, in place."""
    def bernoulli(self, p: builtins.float | None = None, *, generator: Generator | None = None, out: Tensor | None = None) -> Tensor:
        """Ones with the input's probabilities (or with probability `p`), and zeros."""
    def bernoulli_(self, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
        """Fill with ones, each with probability `p`, and zeros."""
    def bfloat16(self, memory_format: layout.memory_format = ...) -> Tensor:
        """The tensor in bfloat16."""
    def bincount(self, weights: Tensor | None = None, minlength: builtins.int = 0) -> Tensor:
        """For each number from 0 up: how often it occurs in a vector, or the sum of its weights."""
    def bitwise_and(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """input & other."""
    def bitwise_and_(self, other: Operand) -> Tensor:
        """`bitwise_and`, in place."""
    def bitwise_left_shift(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """input << other."""
    def bitwise_left_shift_(self, other: Operand) -> Tensor:
        """`bitwise_left_shift`, in place."""
    def bitwise_not(self, *, out: Tensor | None = None) -> Tensor:
        """~input."""
    def bitwise_not_(self) -> Tensor:
        """`bitwise_not`, in place."""
    def bitwise_or(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """input | other."""
    def bitwise_or_(self, other: Operand) -> Tensor:
        """`bitwise_or`, in place."""
    def bitwise_right_shift(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """input >> other."""
    def bitwise_right_shift_(self, other: Operand) -> Tensor:
        """`bitwise_right_shift`, in place."""
    def bitwise_xor(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """input ^ other."""
    def bitwise_xor_(self, other: Operand) -> Tensor:
        """`bitwise_xor`, in place."""
    def bmm(self, mat2: Tensor, out_dtype: dtypes.dtype | None = None, *, out: Tensor | None = None) -> Tensor:
        """The products of two equally long batches of matrices. `out_dtype` is as for `mm`."""
    def bool(self, memory_format: layout.memory_format = ...) -> Tensor:
        """The tensor in bool."""
    def broadcast_to(self, size: Sequence[builtins.int]) -> Tensor:
        """The same as `expand`."""
    def byte(self, memory_format: layout.memory_format = ...) -> Tensor:
        """The tensor in uint8."""
    def cauchy_(self, median: builtins.float = 0, sigma: builtins.float = 1, *, generator: Generator | None = None) -> Tensor:
        """Fill with numbers from a Cauchy distribution. Half are within `sigma` of `median`."""
    def cdouble(self, memory_format: layout.memory_format = ...) -> Tensor:
        """The tensor in complex128."""
    def ceil(self, *, out: Tensor | None = None) -> Tensor:
        """The smallest whole number that is not below each element."""
    def ceil_(self) -> Tensor:
        """`ceil`, in place."""
    def cfloat(self, memory_format: layout.memory_format = ...) -> Tensor:
        """The tensor in complex64."""
    def char(self, memory_format: layout.memory_format = ...) -> Tensor:
        """The tensor in int8."""
    def cholesky(self, upper: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
        """`linalg.cholesky`."""
    def cholesky_inverse(self, upper: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
        """The inverse of the matrix whose Cholesky factor is given."""
    def cholesky_solve(self, input2: Tensor, upper: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
        """The X with A @ X = input, where `input2` is the Cholesky factor of A."""
    def chunk(self, chunks: builtins.int, dim: builtins.int = 0) -> tuple[Tensor, ...]:
        """At most `chunks` views of equal size; the last may be shorter."""
    def clamp(self, min: Operand | None = None, max: Operand | None = None, *, out: Tensor | None = None) -> Tensor:
        """Each element, brought into [min, max]. Where min is above max, the result is max."""
    def clamp_(self, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        """`clamp`, in place."""
    def clamp_max(self, max: Operand, *, out: Tensor | None = None) -> Tensor:
        """Each element, or `max` if that is smaller."""
    def clamp_max_(self, max: Operand) -> Tensor:
        """`clamp_max`, in place."""
    def clamp_min(self, min: Operand, *, out: Tensor | None = None) -> Tensor:
        """Each element, or `min` if that is larger."""
    def clamp_min_(self, min: Operand) -> Tensor:
        """`clamp_min`, in place."""
    clip = clamp
    clip_ = clamp_
    def clone(self, *, memory_format: layout.memory_format = ...) -> Tensor:
        """A copy, through which gradients flow."""
    def conj(self) -> Tensor:
        """A view of the complex conjugates. A real tensor is returned itself."""
    def conj_physical(self, *, out: Tensor | None = None) -> Tensor:
        """The complex conjugates, as a copy. A real tensor is returned itself."""
    def conj_physical_(self) -> Tensor:
        """`conj_physical`, in place."""
    def contiguous(self, memory_format: layout.memory_format = ...) -> Tensor:
        """The tensor itself if it is contiguous in that format, else a copy that is."""
    def copy_(self, src: Operand, non_blocking: builtins.bool = False) -> Tensor:
        """Overwrite the elements with those of `src`: broadcast, cast and moved as needed."""
    def copysign(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """The magnitude of `input`, with the sign of `other`."""
    def copysign_(self, other: Operand) -> Tensor:
        """`copysign`, in place."""
    def corrcoef(self) -> Tensor:
        """Pearson's correlation coefficients of the rows. One row gives a 0-d result."""
    def cos(self, *, out: Tensor | None = None) -> Tensor:
        """The cosine of each element."""
    def cos_(self) -> Tensor:
        """`cos`, in place."""
    def cosh(self, *, out: Tensor | None = None) -> Tensor:
        """The hyperbolic cosine of each element."""
    def cosh_(self) -> Tensor:
        """`cosh`, in place."""
    def count_nonzero(self, dim: Dims = None) -> Tensor:
        """The number of nonzero elements over `dim`, or in the whole tensor."""
    def cov(self, *, correction: builtins.int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None) -> Tensor:
        """The covariances of the rows. One row gives a 0-d result.

        `fweights` says how often each column was observed, and `aweights` how much it counts.
        """
    def cpu(self) -> Tensor:
        """The tensor on the CPU."""
    def cross(self, other: Tensor, dim: builtins.int | None = None, *, out: Tensor | None = None) -> Tensor:
        """`linalg.cross`, except that `dim` defaults to the first axis of size 3."""
    def cuda(self, device: devices.DeviceLike | None = None, non_blocking: builtins.bool = False) -> Tensor:
        """The tensor on a GPU: by default, the current one."""
    def cummax(self, dim: builtins.int, *, out: Any = None) -> Found:
        """The largest value so far along `dim`, and where it was last seen."""
    def cummin(self, dim: builtins.int, *, out: Any = None) -> Found:
        """The smallest value so far along `dim`, and where it was last seen."""
    def cumprod(self, dim: builtins.int, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
        """The running product along `dim`. Integers and booleans are multiplied in int64."""
    def cumprod_(self, dim: builtins.int, *, dtype: dtypes.dtype | None = None) -> Tensor:
        """`cumprod`, in place."""
    def cumsum(self, dim: builtins.int, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
        """The running sum along `dim`. Integers and booleans are summed in int64."""
    def cumsum_(self, dim: builtins.int, *, dtype: dtypes.dtype | None = None) -> Tensor:
        """`cumsum`, in place."""
    def deg2rad(self, *, out: Tensor | None = None) -> Tensor:
        """Degrees, in radians."""
    def deg2rad_(self) -> Tensor:
        """`deg2rad`, in place."""
    def det(self, *, out: Tensor | None = None) -> Tensor:
        """The determinant."""
    def detach(self) -> Tensor:
        """A tensor on the same memory that is not on the tape."""
    def diag(self, diagonal: builtins.int = 0, *, out: Tensor | None = None) -> Tensor:
        """The matrix with a vector on its diagonal, or a copy of a matrix's diagonal."""
    def diag_embed(self, offset: builtins.int = 0, dim1: builtins.int = -2, dim2: builtins.int = -1) -> Tensor:
        """Square matrices in `dim1` and `dim2`, zero but for the input's last axis on a diagonal."""
    def diagflat(self, offset: builtins.int = 0) -> Tensor:
        """The matrix with all of the input's elements on a diagonal."""
    def diagonal(self, offset: builtins.int = 0, dim1: builtins.int = 0, dim2: builtins.int = 1) -> Tensor:
        """A view with a diagonal of two axes as its last axis. A positive offset is above the main."""
    def diagonal_scatter(self, src: Tensor, offset: builtins.int = 0, dim1: builtins.int = 0, dim2: builtins.int = 1) -> Tensor:
        """A copy of the input, with `src` in the place of a `diagonal`."""
    def diff(self, n: builtins.int = 1, dim: builtins.int = -1, prepend: Tensor | None = None, append: Tensor | None = None, *, out: Tensor | None = None) -> Tensor:
        """x[i + 1] - x[i] along `dim`, taken n times, after joining `prepend` and `append` on."""
    def digamma(self, *, out: Tensor | None = None) -> Tensor:
        """The derivative of `lgamma`."""
    def digamma_(self) -> Tensor:
        """`digamma`, in place."""
    def dim_order(self) -> Shape:
        """The axes as they lie in memory, from the outermost."""
    def dist(self, other: Tensor, p: builtins.float = 2) -> Tensor:
        """The p-norm of input - other."""
    def div(self, other: Operand, *, rounding_mode: str | None = None, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
        """input / other: exactly, or rounded by `"floor"` or `"trunc"`. `axis` is as in `add`."""
    def div_(self, other: Operand, *, rounding_mode: str | None = None, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
        """`div`, in place."""
    divide = div
    divide_ = div_
    def dot(self, tensor: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The inner product of two vectors."""
    def double(self, memory_format: layout.memory_format = ...) -> Tensor:
        """The tensor in float64."""
    def dsplit(self, indices_or_sections: Ints) -> tuple[Tensor, ...]:
        """Like `hsplit`, along axis 2."""
    def eq(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """input == other."""
    def eq_(self, other: Operand) -> Tensor:
        """`eq`, in place."""
    def equal(self, other: Tensor) -> builtins.bool:
        """Whether the two have the same shape and the same elements."""
    def erf(self, *, out: Tensor | None = None) -> Tensor:
        """The error function of each element."""
    def erf_(self) -> Tensor:
        """`erf`, in place."""
    def erfc(self, *, out: Tensor | None = None) -> Tensor:
        """1 - erf(x), accurate for large x."""
    def erfc_(self) -> Tensor:
        """`erfc`, in place."""
    def erfinv(self, *, out: Tensor | None = None) -> Tensor:
        """The inverse of the error function, on [-1, 1]."""
    def erfinv_(self) -> Tensor:
        """`erfinv`, in place."""
    def exp(self, *, out: Tensor | None = None) -> Tensor:
        """e to the power of each element."""
    def exp2(self, *, out: Tensor | None = None) -> Tensor:
        """2 to the power of each element."""
    def exp2_(self) -> Tensor:
        """`exp2`, in place."""
    def exp_(self) -> Tensor:
        """`exp`, in place."""
    def expand(self, *sizes: Any, size: Sequence[builtins.int] | None = None) -> Tensor:
        """Stretch axes of size 1, and add leading ones, without copying. A size of -1 keeps an axis."""
    def expand_as(self, other: Tensor) -> Tensor:
        """`expand` to the shape of another tensor."""
    def expm1(self, *, out: Tensor | None = None) -> Tensor:
        """exp(x) - 1, accurate near zero."""
    def expm1_(self) -> Tensor:
        """`expm1`, in place."""
    def exponential_(self, lambd: builtins.float = 1, *, generator: Generator | None = None) -> Tensor:
        """Fill with numbers from an exponential distribution of rate `lambd`."""
    def fill_(self, value: Operand) -> Tensor:
        """Set every element to a number, or to a 0-d tensor."""
    def fill_diagonal_(self, fill_value: Operand, wrap: builtins.bool = False) -> Tensor:
        """Fill the elements whose indices are all equal.

        With `wrap`, the diagonal of a tall matrix leaves out one row and then starts again.
        """
    def fix(self, *, out: Tensor | None = None) -> Tensor:
        """Each element, rounded toward zero."""
    def fix_(self) -> Tensor:
        """`trunc`, in place."""
    def flatten(self, start_dim: builtins.int = 0, end_dim: builtins.int = -1) -> Tensor:
        """Merge the axes from `start_dim` to `end_dim` into one."""
    def flip(self, *axes: Any, dims: Sequence[builtins.int] | None = None) -> Tensor:
        """A copy with the elements along those axes in reverse order."""
    def fliplr(self) -> Tensor:
        """A copy with axis 1 reversed."""
    def flipud(self) -> Tensor:
        """A copy with axis 0 reversed."""
    def float(self, memory_format: layout.memory_format = ...) -> Tensor:
        """The tensor in float32."""
    def float_power(self, exponent: Operand, *, out: Tensor | None = None) -> Tensor:
        """`pow` in double precision, whatever the dtypes of the operands."""
    def float_power_(self, exponent: Operand) -> Tensor:
        """`float_power`, in place. The tensor must be of double precision already."""
    def floor(self, *, out: Tensor | None = None) -> Tensor:
        """The largest whole number that is not above each element."""
    def floor_(self) -> Tensor:
        """`floor`, in place."""
    def floor_divide(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """input // other."""
    def floor_divide_(self, other: Operand) -> Tensor:
        """`floor_divide`, in place."""
    def fmax(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The larger of each pair of elements; if one is NaN, the other."""
    def fmin(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The smaller of each pair of elements; if one is NaN, the other."""
    def fmod(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """The remainder of a division that rounds toward zero. It has the sign of `input`."""
    def fmod_(self, other: Operand) -> Tensor:
        """`fmod`, in place."""
    def frac(self, *, out: Tensor | None = None) -> Tensor:
        """The fractional part of each element, which has the element's sign."""
    def frac_(self) -> Tensor:
        """`frac`, in place."""
    def frexp(self, *, out: Any = None) -> Parts:
        """Mantissas of a size in [0.5, 1) and int32 exponents, from which `ldexp` makes the input."""
    def gather(self, dim: builtins.int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
        """For dim=1, result[i][j] = input[i][index[i][j]]; likewise along any other dim."""
    def gcd(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The greatest common divisor. That of 0 and 0 is 0."""
    def gcd_(self, other: Tensor) -> Tensor:
        """`gcd`, in place."""
    def ge(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """input >= other."""
    def ge_(self, other: Operand) -> Tensor:
        """`ge`, in place."""
    def geometric_(self, p: builtins.float, *, generator: Generator | None = None) -> Tensor:
        """Fill with the number of trials up to and including the first success, of probability `p`."""
    def geqrf(self, *, out: Any = None) -> GeqrfResult:
        """QR as LAPACK packs it: R, and below that the reflections for `linalg.householder_product`."""
    def ger(self, vec2: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The matrix of the products of each element of one vector with each of another."""
    def greater(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """input > other."""
    def greater_(self, other: Operand) -> Tensor:
        """`gt`, in place."""
    greater_equal = ge
    greater_equal_ = ge_
    gt = greater
    gt_ = greater_
    def half(self, memory_format: layout.memory_format = ...) -> Tensor:
        """The tensor in float16."""
    def hardshrink(self, lambd: builtins.float = 0.5, *, out: Tensor | None = None) -> Tensor:
        """0 where |x| is at most `lambd`, else x."""
    def heaviside(self, values: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The step function: 1 above zero, 0 below, and `values` at zero."""
    def heaviside_(self, values: Tensor) -> Tensor:
        """`heaviside`, in place."""
    def histc(self, bins: builtins.int = 100, min: builtins.float = 0, max: builtins.float = 0, *, out: Tensor | None = None) -> Tensor:
        """The counts in equal bins from `min` to `max`, or over all values if these two are equal."""
    def histogram(self, bins: builtins.int | Tensor = 100, *, range: Sequence[builtins.float] | None = None, weight: Tensor | None = None, density: builtins.bool = False, out: Any = None) -> Histogram:
        """The total weight in each bin, and the edges. `bins` is the edges, or a number of equal bins.

        These span `range`, or else all values. With `density`, the result integrates to 1.
        """
    def hsplit(self, indices_or_sections: Ints) -> tuple[Tensor, ...]:
        """Views along axis 1, or along a vector: so many equal parts, or those between positions."""
    def hypot(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """sqrt(input² + other²), with no overflow in the squares."""
    def hypot_(self, other: Tensor) -> Tensor:
        """`hypot`, in place."""
    def i0(self, *, out: Tensor | None = None) -> Tensor:
        """The modified Bessel function of the first kind and order 0."""
    def i0_(self) -> Tensor:
        """`i0`, in place."""
    def igamma(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The regularised lower incomplete gamma function, of shape `input`, up to `other`."""
    def igamma_(self, other: Tensor) -> Tensor:
        """`igamma`, in place."""
    def igammac(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """1 - igamma(input, other), accurate where that is small."""
    def igammac_(self, other: Tensor) -> Tensor:
        """`igammac`, in place."""
    def index_add(self, dim: builtins.int, index: Tensor, source: Tensor, *, alpha: builtins.float = 1, out: Tensor | None = None) -> Tensor:
        """`index_add_` on a copy."""
    def index_add_(self, dim: builtins.int, index: Tensor, source: Tensor, *, alpha: builtins.float = 1) -> Tensor:
        """Add `alpha` times the k-th slice of `source` to slice `index[k]`, counting repeats."""
    def index_copy(self, dim: builtins.int, index: Tensor, source: Tensor, *, out: Tensor | None = None) -> Tensor:
        """`index_copy_` on a copy."""
    def index_copy_(self, dim: builtins.int, index: Tensor, source: Tensor) -> Tensor:
        """Copy the k-th slice of `source` along `dim` to slice `index[k]`."""
    def index_fill(self, dim: builtins.int, index: Tensor, value: Operand) -> Tensor:
        """`index_fill_` on a copy."""
    def index_fill_(self, dim: builtins.int, index: Tensor, value: Operand) -> Tensor:
        """Set the slices along `dim` that `index` names to a number, or to a 0-d tensor."""
    def index_put(self, indices: Sequence[Tensor], values: Tensor, accumulate: builtins.bool = False) -> Tensor:
        """`index_put_` on a copy."""
    def index_put_(self, indices: Sequence[Tensor], values: Tensor, accumulate: builtins.bool = False) -> Tensor:
        """input[indices] = values; or with `accumulate`, += with repeats counted."""
    def index_reduce(self, dim: builtins.int, index: Tensor, source: Tensor, reduce: str, *, include_self: builtins.bool = True, out: Tensor | None = None) -> Tensor:
        """`index_reduce_` on a copy."""
    def index_reduce_(self, dim: builtins.int, index: Tensor, source: Tensor, reduce: str, *, include_self: builtins.bool = True) -> Tensor:
        """Combine the k-th slice of `source` with slice `index[k]`, by prod, mean, amax or amin.

        The old slice takes part if `include_self`. One that gets nothing stays as it is.
        """
    def index_select(self, dim: builtins.int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The slices along `dim` that a vector of positions names."""
    def inner(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The sums of products over the last axis of each. A 0-d operand just multiplies."""
    def int(self, memory_format: layout.memory_format = ...) -> Tensor:
        """The tensor in int32."""
    def inverse(self, *, out: Tensor | None = None) -> Tensor:
        """The inverse. For `inv(A) @ B`, `solve` is faster and more accurate."""
    def is_conj(self) -> builtins.bool:
        """Whether the tensor is a conjugated view of another."""
    def is_contiguous(self, memory_format: layout.memory_format = ...) -> builtins.bool:
        """Whether the elements lie in memory without gaps, in the order of that format."""
    def is_neg(self) -> builtins.bool:
        """Whether the tensor is the imaginary part of a conjugated view."""
    def is_nonzero(self) -> builtins.bool:
        """Whether a tensor's one element is not zero."""
    def is_same_size(self, other: Tensor) -> builtins.bool:
        """Whether the two have one shape."""
    def is_set_to(self, tensor: Tensor) -> builtins.bool:
        """Whether the two look at the same memory in the same way."""
    def isclose(self, other: Tensor, rtol: builtins.float = 1e-05, atol: builtins.float = 1e-08, equal_nan: builtins.bool = False) -> Tensor:
        """Where |input - other| <= atol + rtol * |other|."""
    def isfinite(self, *, out: Tensor | None = None) -> Tensor:
        """Where the input is neither infinite nor NaN."""
    def isinf(self, *, out: Tensor | None = None) -> Tensor:
        """Where the input is infinite."""
    def isnan(self, *, out: Tensor | None = None) -> Tensor:
        """Where the input is NaN."""
    def isneginf(self, *, out: Tensor | None = None) -> Tensor:
        """Where the input is minus infinity."""
    def isposinf(self, *, out: Tensor | None = None) -> Tensor:
        """Where the input is plus infinity."""
    def isreal(self) -> Tensor:
        """Where the imaginary part is zero."""
    def istft(self, n_fft: builtins.int, hop_length: builtins.int | None = None, win_length: builtins.int | None = None, window: Tensor | None = None, center: builtins.bool = True, normalized: builtins.bool = False, onesided: builtins.bool | None = None, length: builtins.int | None = None, return_complex: builtins.bool = False) -> Tensor:
        """The signal whose `stft` is nearest to the input. Some window has to cover each point."""
    def kron(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The Kronecker product: a block `other`, scaled, in the place of each element of `input`."""
    def kthvalue(self, k: builtins.int, dim: builtins.int = -1, keepdim: builtins.bool = False, *, out: Any = None) -> Found:
        """The k-th smallest value along `dim`, counting from 1, and where it came from."""
    def lcm(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The least common multiple, or 0 where either is 0."""
    def lcm_(self, other: Tensor) -> Tensor:
        """`lcm`, in place."""
    def ldexp(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """input * 2 ** other. Integer exponents are exact, even where the power would overflow."""
    def ldexp_(self, other: Tensor) -> Tensor:
        """`ldexp`, in place."""
    def le(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """input <= other."""
    def le_(self, other: Operand) -> Tensor:
        """`le`, in place."""
    def lerp(self, end: Tensor, weight: Operand, *, out: Tensor | None = None) -> Tensor:
        """input + weight * (end - input)."""
    def lerp_(self, end: Tensor, weight: Operand) -> Tensor:
        """`lerp`, in place."""
    def less(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """input < other."""
    def less_(self, other: Operand) -> Tensor:
        """`lt`, in place."""
    less_equal = le
    less_equal_ = le_
    def lgamma(self, *, out: Tensor | None = None) -> Tensor:
        """The logarithm of the absolute value of the gamma function."""
    def lgamma_(self) -> Tensor:
        """`lgamma`, in place."""
    def log(self, *, out: Tensor | None = None) -> Tensor:
        """The natural logarithm of each element."""
    def log10(self, *, out: Tensor | None = None) -> Tensor:
        """The logarithm to base 10 of each element."""
    def log10_(self) -> Tensor:
        """`log10`, in place."""
    def log1p(self, *, out: Tensor | None = None) -> Tensor:
        """log(1 + x), accurate near zero."""
    def log1p_(self) -> Tensor:
        """`log1p`, in place."""
    def log2(self, *, out: Tensor | None = None) -> Tensor:
        """The logarithm to base 2 of each element."""
    def log2_(self) -> Tensor:
        """`log2`, in place."""
    def log_(self) -> Tensor:
        """`log`, in place."""
    def log_normal_(self, mean: builtins.float = 1, std: builtins.float = 2, *, generator: Generator | None = None) -> Tensor:
        """Fill with numbers whose logarithms are normal, with that mean and standard deviation."""
    def log_softmax(self, dim: builtins.int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
        """log(softmax(x)), without the underflow of computing it that way."""
    def logaddexp(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """log(exp(input) + exp(other)), with no overflow in the exponentials."""
    def logaddexp2(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """log2(2 ** input + 2 ** other), with no overflow in the powers."""
    def logcumsumexp(self, dim: builtins.int, *, out: Tensor | None = None) -> Tensor:
        """log(cumsum(exp(x))) along `dim`, without overflow."""
    def logdet(self) -> Tensor:
        """The logarithm of the determinant: NaN if that is real and negative."""
    def logical_and(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """Where both are nonzero."""
    def logical_and_(self, other: Operand) -> Tensor:
        """`logical_and`, in place."""
    def logical_not(self, *, out: Tensor | None = None) -> Tensor:
        """Where the input is zero."""
    def logical_not_(self) -> Tensor:
        """`logical_not`, in place."""
    def logical_or(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """Where either is nonzero."""
    def logical_or_(self, other: Operand) -> Tensor:
        """`logical_or`, in place."""
    def logical_xor(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """Where exactly one is nonzero."""
    def logical_xor_(self, other: Operand) -> Tensor:
        """`logical_xor`, in place."""
    def logit(self, eps: builtins.float | None = None, *, out: Tensor | None = None) -> Tensor:
        """log(x / (1 - x)), after clamping x to [eps, 1 - eps] if eps is given."""
    def logit_(self, eps: builtins.float | None = None) -> Tensor:
        """`logit`, in place."""
    def logsumexp(self, dim: Dims, keepdim: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
        """log(sum(exp(x))) over `dim`, without overflow."""
    def long(self, memory_format: layout.memory_format = ...) -> Tensor:
        """The tensor in int64."""
    lt = less
    lt_ = less_
    def lu(self, pivot: builtins.bool = True, get_infos: builtins.bool = False, out: Any = None) -> Any:
        """`linalg.lu_factor_ex`, whose `info` is left out unless `get_infos` asks for it."""
    def lu_solve(self, LU_data: Tensor, LU_pivots: Tensor, *, out: Tensor | None = None) -> Tensor:
        """`linalg.lu_solve`, with the right-hand side first."""
    def map_(self, tensor: Tensor, callable: Callable[[Any, Any], Any]) -> Tensor:
        """Like `apply_`, for a function of each element and the matching one of `tensor`."""
    def masked_fill(self, mask: Tensor, value: Operand) -> Tensor:
        """`value` where the mask is true, else the input."""
    def masked_fill_(self, mask: Tensor, value: Operand) -> Tensor:
        """`masked_fill`, in place."""
    def masked_scatter(self, mask: Tensor, source: Tensor) -> Tensor:
        """The input, with the elements of `source` taken in order to where the mask is true."""
    def masked_scatter_(self, mask: Tensor, source: Tensor) -> Tensor:
        """`masked_scatter`, in place."""
    def masked_select(self, mask: Tensor, *, out: Tensor | None = None) -> Tensor:
        """A vector of the elements where the mask is true."""
    def matmul(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """input @ other. A vector counts as a row on the left or a column on the right."""
    def matrix_exp(self) -> Tensor:
        """The sum of input ** k / k! in matrix powers. The host waits for a GPU to find the norm."""
    def matrix_power(self, n: builtins.int, *, out: Tensor | None = None) -> Tensor:
        """The product of `n` copies of a square matrix, or for a negative `n` of its inverse."""
    def max(self, dim: Any = None, keepdim: builtins.bool = False, *, out: Any = None) -> Any:
        """The largest element; with a dim, (values, indices) along it; with a tensor, `maximum`."""
    def maximum(self, other: Tensor, *, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
        """The larger of each pair of elements, or NaN if either is. `axis` is as in `add`."""
    def mean(self, dim: Dims = None, keepdim: builtins.bool = False, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
        """The mean over `dim`, or of everything."""
    def median(self, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, out: Any = None) -> Any:
        """The middle value, or the lower of two; with a dim, (values, indices) along it."""
    def min(self, dim: Any = None, keepdim: builtins.bool = False, *, out: Any = None) -> Any:
        """The smallest element; with a dim, (values, indices) along it; with a tensor, `minimum`."""
    def minimum(self, other: Tensor, *, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
        """The smaller of each pair of elements, or NaN if either is. `axis` is as in `add`."""
    def mm(self, mat2: Tensor, out_dtype: dtypes.dtype | None = None, *, out: Tensor | None = None) -> Tensor:
        """The product of two matrices. With `out_dtype=float32`, that of half types is not rounded."""
    def mode(self, dim: builtins.int = -1, keepdim: builtins.bool = False, *, out: Any = None) -> Found:
        """The most frequent value along `dim`, or the smallest of those, and its last position."""
    def moveaxis(self, source: Ints, destination: Ints) -> Tensor:
        """Move axes to new positions. The others keep their order."""
    movedim = moveaxis
    def msort(self, *, out: Tensor | None = None) -> Tensor:
        """The values in order along the first axis."""
    def mul(self, other: Operand, *, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
        """input * other. `axis` is as in `add`."""
    def mul_(self, other: Operand, *, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
        """`mul`, in place."""
    def multinomial(self, num_samples: builtins.int, replacement: builtins.bool = False, *, generator: Generator | None = None, out: Tensor | None = None) -> Tensor:
        """Positions drawn from a vector, or from each row, in proportion to the weights there."""
    multiply = mul
    multiply_ = mul_
    def mv(self, vec: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The product of a matrix and a vector."""
    def mvlgamma(self, p: builtins.int, *, out: Tensor | None = None) -> Tensor:
        """The logarithm of the gamma function of dimension p, for elements above (p - 1) / 2."""
    def mvlgamma_(self, p: builtins.int) -> Tensor:
        """`mvlgamma`, in place."""
    def nan_to_num(self, nan: builtins.float | None = 0.0, posinf: builtins.float | None = None, neginf: builtins.float | None = None, *, out: Tensor | None = None) -> Tensor:
        """NaN and the infinities, replaced: by default with 0 and the dtype's finite extremes."""
    def nan_to_num_(self, nan: builtins.float | None = 0.0, posinf: builtins.float | None = None, neginf: builtins.float | None = None) -> Tensor:
        """`nan_to_num`, in place."""
    def nanmean(self, dim: Dims = None, keepdim: builtins.bool = False, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
        """`mean` of the elements that are not NaN."""
    def nanmedian(self, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, out: Any = None) -> Any:
        """`median` of the elements that are not NaN."""
    def nanquantile(self, q: Operand, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, interpolation: str = 'linear', out: Tensor | None = None) -> Tensor:
        """`quantile` of the elements that are not NaN."""
    def nansum(self, dim: Dims = None, keepdim: builtins.bool = False, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
        """`sum` of the elements that are not NaN."""
    def narrow(self, dim: builtins.int, start: builtins.int, length: builtins.int) -> Tensor:
        """The view of `length` positions along `dim`, from `start`."""
    def narrow_copy(self, dim: builtins.int, start: builtins.int, length: builtins.int, *, out: Tensor | None = None) -> Tensor:
        """A contiguous copy of what `narrow` gives."""
    def ne(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """input != other."""
    def ne_(self, other: Operand) -> Tensor:
        """`ne`, in place."""
    def neg(self, *, out: Tensor | None = None) -> Tensor:
        """The negative of each element."""
    def neg_(self) -> Tensor:
        """`neg`, in place."""
    negative = neg
    negative_ = neg_
    def new(self, *args: Any, device: devices.DeviceLike | None = None) -> Tensor:
        """A tensor of this dtype and device: uninitialised if given sizes, else holding the data."""
    def new_empty(self, *sizes: Any, size: Sequence[builtins.int] | None = None, **options: Unpack[Options]) -> Tensor:
        """A tensor of that size and this dtype and device, not initialised."""
    def new_empty_strided(self, size: Sequence[builtins.int], stride: Sequence[builtins.int], **options: Unpack[Options]) -> Tensor:
        """`empty_strided`, with this tensor's dtype and device."""
    def new_full(self, size: Sequence[builtins.int], fill_value: Operand, **options: Unpack[Options]) -> Tensor:
        """A tensor of that size and this dtype and device, filled with one value."""
    def new_ones(self, *sizes: Any, size: Sequence[builtins.int] | None = None, **options: Unpack[Options]) -> Tensor:
        """A tensor of that size and this dtype and device, filled with 1."""
    def new_tensor(self, data: Any, **options: Unpack[Options]) -> Tensor:
        """`tensor`, with this one's dtype and device."""
    def new_zeros(self, *sizes: Any, size: Sequence[builtins.int] | None = None, **options: Unpack[Options]) -> Tensor:
        """A tensor of that size and this dtype and device, filled with 0."""
    def nextafter(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The neighbour of each element of `input`, in the direction of `other`."""
    def nextafter_(self, other: Tensor) -> Tensor:
        """`nextafter`, in place."""
    def nonzero(self, *, as_tuple: builtins.bool = False) -> Any:
        """The positions of the nonzero elements: one row each, or one tensor for each axis."""
    def nonzero_static(self, *, size: builtins.int, fill_value: builtins.int = -1, out: Tensor | None = None) -> Tensor:
        """`nonzero`, cut or padded to `size` rows, so that the host need not wait for their number."""
    def norm(self, p: builtins.float | str | None = 'fro', dim: Dims = None, keepdim: builtins.bool = False, out: Tensor | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
        """The p-norm of the elements over `dim`, or of all of them. `"fro"` means p = 2.

        `"nuc"` is the sum of the singular values of the matrices that two dims span.
        """
    def normal_(self, mean: builtins.float = 0, std: builtins.float = 1, *, generator: Generator | None = None) -> Tensor:
        """Fill with numbers from a normal distribution."""
    not_equal = ne
    not_equal_ = ne_
    def orgqr(self, tau: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The first columns of the product of the reflections I - tau[k] * v[k] @ v[k].mH.

        v[k] is column k of the input, with a one on the diagonal and zeros above it.
        """
    def ormqr(self, tau: Tensor, other: Tensor, left: builtins.bool = True, transpose: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
        """Q @ other, or other @ Q, for the complete Q of `geqrf`, or with `transpose` its adjoint."""
    outer = ger
    def permute(self, *order: Any, dims: Sequence[builtins.int] | None = None) -> Tensor:
        """The axes in a new order."""
    def pinverse(self, rcond: builtins.float = 1e-15) -> Tensor:
        """`linalg.pinv`, with a fixed default for `rcond`."""
    def polygamma(self, n: builtins.int) -> Tensor:
        """The n-th derivative of `digamma`."""
    def polygamma_(self, n: builtins.int) -> Tensor:
        """`polygamma`, in place."""
    def positive(self) -> Tensor:
        """The input itself."""
    def pow(self, exponent: Operand, *, out: Tensor | None = None) -> Tensor:
        """input ** exponent."""
    def pow_(self, exponent: Operand) -> Tensor:
        """`pow`, in place."""
    def prelu(self, weight: Tensor) -> Tensor:
        """`leaky_relu` with a learnable slope: one for each channel (axis 1), or one for all."""
    def prod(self, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
        """The product along `dim`, or of everything. Integers and booleans are multiplied in int64."""
    def put(self, index: Tensor, source: Tensor, accumulate: builtins.bool = False) -> Tensor:
        """`put_` on a copy."""
    def put_(self, index: Tensor, source: Tensor, accumulate: builtins.bool = False) -> Tensor:
        """Write, or with `accumulate` add, the values at positions in the flattened input."""
    def qr(self, some: builtins.bool = True, *, out: Any = None) -> QrResult:
        """`linalg.qr`, reduced or else complete."""
    def quantile(self, q: Operand, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, interpolation: str = 'linear', out: Tensor | None = None) -> Tensor:
        """The value a fraction q of the way through the sorted elements; a vector q adds axis 0.

        Between two elements it is `"linear"`, `"lower"`, `"higher"`, `"nearest"` or `"midpoint"`.
        """
    def rad2deg(self, *, out: Tensor | None = None) -> Tensor:
        """Radians, in degrees."""
    def rad2deg_(self) -> Tensor:
        """`rad2deg`, in place."""
    def random_(self, *bounds: builtins.int | None, to: builtins.int | None = None, generator: Generator | None = None) -> Tensor:
        """Fill with whole numbers: `random_(from, to)`, `random_(to)` or `random_()`.

        They start at 0 and stop before `to`. Without it, or with None, they end where the dtype does.
        """
    def ravel(self) -> Tensor:
        """The elements as a contiguous vector: a view if the input is contiguous, else a copy."""
    def reciprocal(self, *, out: Tensor | None = None) -> Tensor:
        """One over each element."""
    def reciprocal_(self) -> Tensor:
        """`reciprocal`, in place."""
    def relu(self, inplace: builtins.bool = False) -> Tensor:
        """max(x, 0)."""
    def relu_(self, inplace: builtins.bool = False) -> Tensor:
        """`relu`, in place."""
    def remainder(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """input % other, which has the sign of `other`."""
    def remainder_(self, other: Operand) -> Tensor:
        """`remainder`, in place."""
    def renorm(self, p: builtins.float, dim: builtins.int, maxnorm: builtins.float, *, out: Tensor | None = None) -> Tensor:
        """Scale down each slice along `dim` whose p-norm is above `maxnorm`, to that norm."""
    def renorm_(self, p: builtins.float, dim: builtins.int, maxnorm: builtins.float) -> Tensor:
        """`renorm`, in place."""
    def repeat(self, *times: Any, repeats: Sequence[builtins.int] | None = None) -> Tensor:
        """Tile the tensor, so many times along each axis."""
    def repeat_interleave(self, repeats: Tensor | builtins.int | None = None, dim: builtins.int | None = None, *, output_size: builtins.int | None = None) -> Tensor:
        """Repeat each slice along `dim`, or each element: all so many times, or each by its own count.

        Given counts alone, it repeats their positions. `output_size`, the sum of a tensor of counts,
        spares the wait for a GPU.
        """
    def reshape(self, *sizes: Any, shape: Sequence[builtins.int] | None = None) -> Tensor:
        """The elements in a new shape, of which one size may be -1: a view if possible, else a copy."""
    def reshape_as(self, other: Tensor) -> Tensor:
        """`reshape` to the shape of another tensor."""
    def resize_(self, *sizes: Any, memory_format: layout.memory_format = ...) -> Tensor:
        """Lay a new shape over the storage. If that is too small, it grows, for its views too."""
    def resize_as_(self, the_template: Tensor, *, memory_format: layout.memory_format = ...) -> Tensor:
        """`resize_` to the shape of another tensor."""
    def resolve_conj(self) -> Tensor:
        """A copy of a conjugated view. Any other tensor is returned itself."""
    def resolve_neg(self) -> Tensor:
        """A copy if `is_neg`. Any other tensor is returned itself."""
    def roll(self, shifts: Ints, dims: Ints | None = None) -> Tensor:
        """Shift the elements along `dims`, wrapping round. Without `dims`, as if flattened."""
    def rot90(self, k: builtins.int = 1, dims: Sequence[builtins.int] = (0, 1)) -> Tensor:
        """A copy turned by `k` quarter turns, from the first of `dims` towards the second."""
    def round(self, *, decimals: builtins.int = 0, out: Tensor | None = None) -> Tensor:
        """Each element, rounded to that many decimals; halves go to the even neighbour."""
    def round_(self, *, decimals: builtins.int = 0) -> Tensor:
        """`round`, in place."""
    def rsqrt(self, *, out: Tensor | None = None) -> Tensor:
        """One over the square root of each element."""
    def rsqrt_(self) -> Tensor:
        """`rsqrt`, in place."""
    def scatter(self, dim: builtins.int, index: Tensor, src: Operand | None = None, *, value: builtins.float | None = None, reduce: str | None = None, out: Tensor | None = None) -> Tensor:
        """`scatter_` on a copy."""
    def scatter_(self, dim: builtins.int, index: Tensor, src: Operand | None = None, *, value: builtins.float | None = None, reduce: str | None = None) -> Tensor:
        """For dim=1, input[i][index[i][j]] = src[i][j], or a number; likewise along any other dim.

        With `reduce="add"` or `"multiply"` the values are combined with what is there.
        """
    def scatter_add(self, dim: builtins.int, index: Tensor, src: Tensor, *, out: Tensor | None = None) -> Tensor:
        """`scatter_add_` on a copy."""
    def scatter_add_(self, dim: builtins.int, index: Tensor, src: Tensor) -> Tensor:
        """For dim=1, input[i][index[i][j]] += src[i][j], counting repeats."""
    def scatter_reduce(self, dim: builtins.int, index: Tensor, src: Tensor, reduce: str, *, include_self: builtins.bool = True, out: Tensor | None = None) -> Tensor:
        """`scatter_reduce_` on a copy."""
    def scatter_reduce_(self, dim: builtins.int, index: Tensor, src: Tensor, reduce: str, *, include_self: builtins.bool = True) -> Tensor:
        """`scatter_`, combining all that goes to one element by sum, prod, mean, amax or amin.

        The element's old value takes part if `include_self`. An element that gets nothing keeps it.
        """
    def select(self, dim: builtins.int, index: builtins.int) -> Tensor:
        """The view at one position along `dim`, without that axis."""
    def select_scatter(self, src: Tensor, dim: builtins.int, index: builtins.int) -> Tensor:
        """A copy of the input, with `src` in the place of `select(input, dim, index)`."""
    def set_(self, source: Any = None, storage_offset: builtins.int = 0, size: Sequence[builtins.int] | None = None, stride: Sequence[builtins.int] | None = None) -> Tensor:
        """Make the tensor a view of another, or of a storage; by default, of all of that."""
    def sgn(self, *, out: Tensor | None = None) -> Tensor:
        """`sign`, which for a complex number is z / |z|, and 0 for 0."""
    def sgn_(self) -> Tensor:
        """`sgn`, in place."""
    def short(self, memory_format: layout.memory_format = ...) -> Tensor:
        """The tensor in int16."""
    def sigmoid(self, *, out: Tensor | None = None) -> Tensor:
        """1 / (1 + exp(-x))."""
    def sigmoid_(self) -> Tensor:
        """`sigmoid`, in place."""
    def sign(self, *, out: Tensor | None = None) -> Tensor:
        """-1, 0 or 1 for each element."""
    def sign_(self) -> Tensor:
        """`sign`, in place."""
    def signbit(self, *, out: Tensor | None = None) -> Tensor:
        """Where the input is negative, counting -0.0."""
    def sin(self, *, out: Tensor | None = None) -> Tensor:
        """The sine of each element."""
    def sin_(self) -> Tensor:
        """`sin`, in place."""
    def sinc(self, *, out: Tensor | None = None) -> Tensor:
        """sin(πx) / (πx), which is 1 at 0."""
    def sinc_(self) -> Tensor:
        """`sinc`, in place."""
    def sinh(self, *, out: Tensor | None = None) -> Tensor:
        """The hyperbolic sine of each element."""
    def sinh_(self) -> Tensor:
        """`sinh`, in place."""
    def slice_scatter(self, src: Tensor, dim: builtins.int = 0, start: builtins.int | None = None, end: builtins.int | None = None, step: builtins.int = 1, *, out: Tensor | None = None) -> Tensor:
        """A copy of the input, with `src` in the place of `start:end:step` along `dim`."""
    def slogdet(self, *, out: Any = None) -> SlogdetResult:
        """The determinant's sign, and the logarithm of its size, which does not overflow."""
    def softmax(self, dim: builtins.int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
        """exp(x), scaled so that it sums to one along `dim`."""
    def sort(self, dim: builtins.int = -1, descending: builtins.bool = False, *, stable: builtins.bool = False, out: Any = None) -> Found:
        """The values in order along `dim`, and where each came from."""
    def sparse_mask(self, mask: Tensor) -> Tensor:
        """The elements of a dense tensor where a sparse one of its shape has entries."""
    def split_with_sizes(self, split_sizes: Sequence[builtins.int], dim: builtins.int = 0) -> tuple[Tensor, ...]:
        """`split` into parts of the listed sizes."""
    def sqrt(self, *, out: Tensor | None = None) -> Tensor:
        """The square root of each element."""
    def sqrt_(self) -> Tensor:
        """`sqrt`, in place."""
    def square(self, *, out: Tensor | None = None) -> Tensor:
        """Each element times itself."""
    def square_(self) -> Tensor:
        """`square`, in place."""
    def squeeze(self, dim: Ints | None = None, *more: builtins.int) -> Tensor:
        """Drop the axes of size 1: all of them, or those among `dim`."""
    def squeeze_(self, dim: Ints | None = None, *more: builtins.int) -> Tensor:
        """`squeeze`, in place."""
    def std(self, dim: Dims = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, *, correction: builtins.float | None = None, out: Tensor | None = None) -> Tensor:
        """The square root of `var`."""
    def stft(self, n_fft: builtins.int, hop_length: builtins.int | None = None, win_length: builtins.int | None = None, window: Tensor | None = None, center: builtins.bool = True, pad_mode: str = 'reflect', normalized: builtins.bool = False, onesided: builtins.bool | None = None, return_complex: builtins.bool | None = None, align_to_window: builtins.bool | None = None) -> Tensor:
        """The `fft` of each windowed frame of a signal or a batch, as [..., frequencies, frames].

        Frame t starts at t * hop_length. With `center` its middle is there, and with `align_to_window`
        the start of its window. By default a real signal gives only the frequencies of `rfft`.
        """
    def storage(self) -> TypedStorage:
        """`untyped_storage`, in elements of the tensor's dtype."""
    def storage_offset(self) -> builtins.int:
        """How many elements into its storage the tensor starts."""
    def sub(self, other: Operand, *, alpha: builtins.float = 1, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
        """input - alpha * other. `axis` is as in `add`."""
    def sub_(self, other: Operand, *, alpha: builtins.float = 1, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
        """`sub`, in place."""
    subtract = sub
    subtract_ = sub_
    def sum(self, dim: Dims = None, keepdim: builtins.bool = False, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
        """The sum over `dim`, or of everything. Integers and booleans are summed in int64."""
    def sum_to_size(self, *sizes: Any, size: Sequence[builtins.int] | None = None) -> Tensor:
        """The sums over the axes along which that size would be stretched to this tensor's."""
    def svd(self, some: builtins.bool = True, compute_uv: builtins.bool = True, *, out: Any = None) -> OlderSvdResult:
        """`linalg.svd`, by default reduced, and with V for Vh. Without `compute_uv`, both are zeros."""
    def swapaxes(self, axis0: builtins.int, axis1: builtins.int) -> Tensor:
        """`transpose`, by NumPy's names."""
    def swapaxes_(self, axis0: builtins.int, axis1: builtins.int) -> Tensor:
        """`swapaxes`, in place."""
    def swapdims(self, dim0: builtins.int, dim1: builtins.int) -> Tensor:
        """Swap two axes."""
    def swapdims_(self, dim0: builtins.int, dim1: builtins.int) -> Tensor:
        """`transpose`, in place."""
    def t(self) -> Tensor:
        """The transpose of a matrix. A vector or a 0-d tensor stays as it is."""
    def t_(self) -> Tensor:
        """`t`, in place."""
    def take(self, index: Tensor, *, out: Tensor | None = None) -> Tensor:
        """The elements at positions in the flattened input, in the shape of `index`."""
    def take_along_dim(self, indices: Tensor, dim: builtins.int | None = None, *, out: Tensor | None = None) -> Tensor:
        """`gather`, where the other axes broadcast. Without `dim`, both tensors are flattened."""
    def tan(self, *, out: Tensor | None = None) -> Tensor:
        """The tangent of each element."""
    def tan_(self) -> Tensor:
        """`tan`, in place."""
    def tanh(self, *, out: Tensor | None = None) -> Tensor:
        """The hyperbolic tangent of each element."""
    def tanh_(self) -> Tensor:
        """`tanh`, in place."""
    def tensor_split(self, indices_or_sections: builtins.int | Sequence[builtins.int] | Tensor | None = None, dim: builtins.int = 0, *, indices: Sequence[builtins.int] | None = None, sections: builtins.int | None = None) -> tuple[Tensor, ...]:
        """Views of so many parts of nearly equal size, or of the parts between the listed positions."""
    def tile(self, *repeats: Any, dims: Sequence[builtins.int] | None = None) -> Tensor:
        """`repeat`, where leading axes that have no count stay as they are."""
    def to(self, *args: Any, device: devices.DeviceLike | None = None, dtype: dtypes.dtype | None = None, non_blocking: builtins.bool = False, copy: builtins.bool = False, memory_format: layout.memory_format = ...) -> Tensor:
        """The tensor on a device, in a dtype, or like another tensor; itself if nothing changes."""
    def to_sparse(self, sparse_dim: builtins.int | None = None, *, layout: Any = ...) -> Tensor:
        """The nonzero elements as a sparse tensor; or, with `sparse_dim`, the nonzero slices."""
    to_sparse_coo = to_sparse
    def topk(self, k: builtins.int, dim: builtins.int = -1, largest: builtins.bool = True, sorted: builtins.bool = True, *, out: Any = None) -> Found:
        """The k largest (or smallest) values along `dim`, in order, and where each came from."""
    def trace(self) -> Tensor:
        """The sum of a matrix's diagonal."""
    transpose = swapdims
    transpose_ = swapdims_
    def triangular_solve(self, A: Tensor, upper: builtins.bool = True, transpose: builtins.bool = False, unitriangular: builtins.bool = False, *, out: Any = None) -> TriangularSolveResult:
        """`linalg.solve_triangular(A, input)`, and a copy of A for each system."""
    def tril(self, diagonal: builtins.int = 0, *, out: Tensor | None = None) -> Tensor:
        """The matrices in the last two axes, with zeros above a diagonal."""
    def tril_(self, diagonal: builtins.int = 0) -> Tensor:
        """`tril`, in place."""
    def triu(self, diagonal: builtins.int = 0, *, out: Tensor | None = None) -> Tensor:
        """The matrices in the last two axes, with zeros below a diagonal."""
    def triu_(self, diagonal: builtins.int = 0) -> Tensor:
        """`triu`, in place."""
    true_divide = div
    true_divide_ = div_
    trunc = fix
    trunc_ = fix_
    def type(self, dtype: Any = None, non_blocking: builtins.bool = False, *, memory_format: memory_format = ...) -> Any:
        """The tensor in a dtype or tensor type. Without one, its type's name: `"torch.FloatTensor"`."""
    def type_as(self, other: Tensor) -> Tensor:
        """The tensor with the dtype and the device of `other`."""
    def unbind(self, dim: builtins.int = 0) -> tuple[Tensor, ...]:
        """The views at each position along `dim`."""
    def unflatten(self, dim: builtins.int, sizes: Sequence[builtins.int]) -> Tensor:
        """Split one axis into several."""
    def unfold(self, dimension: builtins.int, size: builtins.int, step: builtins.int) -> Tensor:
        """A view of the windows of `size` elements, `step` apart, with a new last axis inside them.

        Windows that overlap are for reading: clone them in order to write.
        """
    def uniform_(self, from_: builtins.float = 0, to: builtins.float = 1, *, generator: Generator | None = None) -> Tensor:
        """Fill with numbers that are uniform in [from_, to)."""
    def unique(self, sorted: builtins.bool = True, return_inverse: builtins.bool = False, return_counts: builtins.bool = False, dim: builtins.int | None = None) -> Any:
        """The distinct elements, or slices along `dim`, always in order. No two NaNs are equal.

        On request it also gives where each element went in the result, and how many went to each.
        """
    def unique_consecutive(self, return_inverse: builtins.bool = False, return_counts: builtins.bool = False, dim: builtins.int | None = None) -> Any:
        """Like `unique`, but it merges only neighbours, and does not sort."""
    unsafe_chunk = chunk
    def unsafe_split(self, split_size: builtins.int, dim: builtins.int = 0) -> tuple[Tensor, ...]:
        """The same as `split`: the checks on writes to views stay on."""
    def unsqueeze(self, dim: builtins.int) -> Tensor:
        """Insert an axis of size 1."""
    def unsqueeze_(self, dim: builtins.int) -> Tensor:
        """`unsqueeze`, in place."""
    def untyped_storage(self) -> UntypedStorage:
        """The whole block of memory that the tensor looks at a part of."""
    def var(self, dim: Dims = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, *, correction: builtins.float | None = None, out: Tensor | None = None) -> Tensor:
        """The variance over `dim`, dividing by the count less `correction` (1 by default)."""
    def vdot(self, other: Tensor, *, out: Tensor | None = None) -> Tensor:
        """`dot`, with the conjugate of the first vector."""
    def view(self, *shape: Any, size: Sequence[builtins.int] | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
        """The elements in a new shape, or their bits as another dtype, always on the same memory."""
    def view_as(self, other: Tensor) -> Tensor:
        """`view` with the shape of another tensor."""
    def vsplit(self, indices_or_sections: Ints) -> tuple[Tensor, ...]:
        """Like `hsplit`, along axis 0."""
    def xlogy(self, other: Operand, *, out: Tensor | None = None) -> Tensor:
        """input * log(other), or 0 where input is 0 and other is not NaN."""
    def xlogy_(self, other: Operand) -> Tensor:
        """`xlogy`, in place."""
    def zero_(self) -> Tensor:
        """Set every element to zero."""
