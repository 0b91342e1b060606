# Written by docs/tools/generate.py.
# fmt: off
"""The functions behind the layers. Import this module as `F`."""

from collections.abc import Callable
from collections.abc import Sequence
from minifw._tensor import Tensor
from minifw.core import dtypes
from minifw.ops.base.arguments import Dims
from minifw.ops.base.arguments import Ints
from minifw.ops.base.arguments import Operand
from minifw.ops.nn.adaptive_pooling import OutputSize
from minifw.ops.nn.convolution import Padding
from minifw.ops.nn.linear_cross_entropy import LinearCrossEntropyOptions
from minifw.random import Generator
from typing import Any

__all__ = [
    "activation", "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d",
    "adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d", "affine_grid",
    "alpha_dropout", "avg_pool1d", "avg_pool2d", "avg_pool3d", "batch_norm", "bilinear",
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "celu", "celu_", "channel_shuffle",
    "conv1d", "conv2d", "conv2d_relu", "conv3d", "conv_transpose1d", "conv_transpose2d",
    "conv_transpose3d", "cosine_embedding_loss", "cosine_similarity", "cross_entropy", "ctc_loss",
    "dropout", "dropout1d", "dropout2d", "dropout3d", "elu", "elu_", "embedding", "embedding_bag",
    "feature_alpha_dropout", "fold", "fractional_max_pool2d", "fractional_max_pool3d",
    "gaussian_nll_loss", "gelu", "glu", "grid_sample", "group_norm", "gumbel_softmax", "hardshrink",
    "hardsigmoid", "hardswish", "hardtanh", "hardtanh_", "hinge_embedding_loss", "huber_loss",
    "instance_norm", "interpolate", "kl_div", "l1_loss", "layer_norm", "leaky_relu", "leaky_relu_",
    "linear", "linear_cross_entropy", "local_response_norm", "log_softmax", "logsigmoid",
    "lp_pool1d", "lp_pool2d", "lp_pool3d", "margin_ranking_loss", "max_pool1d", "max_pool2d",
    "max_pool3d", "max_unpool1d", "max_unpool2d", "max_unpool3d", "mish", "mse_loss",
    "multi_head_attention_forward", "multi_margin_loss", "multilabel_margin_loss",
    "multilabel_soft_margin_loss", "nll_loss", "normalize", "one_hot", "pad", "pairwise_distance",
    "pdist", "pixel_shuffle", "pixel_unshuffle", "poisson_nll_loss", "prelu", "relu", "relu6",
    "relu_", "rms_norm", "rrelu", "rrelu_", "scaled_dot_product_attention", "selu", "selu_",
    "sigmoid", "silu", "smooth_l1_loss", "soft_margin_loss", "softmax", "softmin", "softplus",
    "softshrink", "softsign", "tanh", "tanhshrink", "threshold", "threshold_",
    "triplet_margin_loss", "triplet_margin_with_distance_loss", "unfold", "upsample",
    "upsample_bilinear", "upsample_nearest",
]
def activation(x: Tensor, name: str, a: Operand | None = None, b: Operand | None = None, *, out: Tensor | None = None) -> Tensor:
    """The named function of each element.

    Four take parameters, each a number or a tensor with one value for each channel (axis 1):
    `leaky_relu` (slope a, 0.01 by default), `elu` (alpha a, 1 by default), `clamp` (from a to b,
    of which one may be left out) and `linear` (a * x + b, with 1 and 0 by default).

    The others disregard a and b: `identity`, `sigmoid`, `tanh`, `relu`, `softplus`, `abs`,
    `square`, `sqrt`, `sin`, `sinh`, `cos`, `cosh`, `exp`, `log`, `log2`, `asin`, `acos`, and `not`
    (1 where x is 0, else 0, in the dtype of x).
    """
def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The mean of each bin of the 1-D grid. A size of None keeps the input's."""
def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The mean of each bin of the 2-D grid. A size of None keeps the input's."""
def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The mean of each bin of the 3-D grid. A size of None keeps the input's."""
def adaptive_max_pool1d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """The maximum of each bin of the 1-D grid, and on request its flat position in its channel."""
def adaptive_max_pool2d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """The maximum of each bin of the 2-D grid, and on request its flat position in its channel."""
def adaptive_max_pool3d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """The maximum of each bin of the 3-D grid, and on request its flat position in its channel."""
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that maps each pixel of an output of `size` through theta.

    theta is [N, 2, 3] for a size [N, C, H, W], and [N, 3, 4] for [N, C, D, H, W].
    """
def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """The `dropout` that goes with `selu`: it keeps a mean of 0 and a variance of 1."""
def avg_pool1d(input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None) -> Tensor:
    """The mean of each 1-D window, or its sum over `divisor_override`."""
def avg_pool2d(input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None) -> Tensor:
    """The mean of each 2-D window, or its sum over `divisor_override`."""
def avg_pool3d(input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None) -> Tensor:
    """The mean of each 3-D window, or its sum over `divisor_override`."""
def batch_norm(input: Tensor, running_mean: Tensor | None, running_var: Tensor | None, weight: Tensor | None = None, bias: Tensor | None = None, training: bool = False, momentum: float = 0.1, eps: float = 1e-05) -> Tensor:
    """Normalise each channel (axis 1), then scale it by `weight` and shift it by `bias`.

    In training the batch's own mean and variance are used, and the running ones, if given, move
    toward them by `momentum`. Otherwise the running ones are used.
    """
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input1 @ weight[k] @ input2 + bias[k] for each k, for a weight [out, in1, in2]."""
def binary_cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """-(target * log(input) + (1 - target) * log(1 - input)), with no logarithm below -100."""
def binary_cross_entropy_with_logits(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', pos_weight: Tensor | None = None) -> Tensor:
    """`binary_cross_entropy` of sigmoid(input), stably. `pos_weight` scales the target's term."""
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, else alpha * (exp(x / alpha) - 1)."""
def celu_(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`celu`, in place."""
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Cut the channels of [batch, channels, ...] into groups, and take one from each in turn."""
def conv1d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1, padding: Padding = 0, dilation: Ints = 1, groups: int = 1) -> Tensor:
    """Slide 1-D filters [out, in / groups, ...] over an input [batch, in, ...], and add the bias.

    The padding is `"same"`, `"valid"`, an amount, or for each axis one or a pair (before, after).
    """
def conv2d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1, padding: Padding = 0, dilation: Ints = 1, groups: int = 1) -> Tensor:
    """Slide 2-D filters [out, in / groups, ...] over an input [batch, in, ...], and add the bias.

    The padding is `"same"`, `"valid"`, an amount, or for each axis one or a pair (before, after).
    """
def conv2d_relu(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1, padding: Padding = 0, dilation: Ints = 1, groups: int = 1, negative_slope: float = 0.0, *, out_dtype: dtypes.dtype | None = None) -> Tensor:
    """`leaky_relu(conv2d(...), negative_slope)`, in the convolution's own pass.

    It also takes uint8 or int8 input with an int8 weight, or int16 with int16, and an int32 bias.
    The sums are then exact, their product with the slope is truncated toward zero, and the result
    saturates to `out_dtype`: int32 by default, or uint8 or int8.
    """
def conv3d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1, padding: Padding = 0, dilation: Ints = 1, groups: int = 1) -> Tensor:
    """Slide 3-D filters [out, in / groups, ...] over an input [batch, in, ...], and add the bias.

    The padding is `"same"`, `"valid"`, an amount, or for each axis one or a pair (before, after).
    """
def conv_transpose1d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1, padding: Ints = 0, output_padding: Ints = 0, groups: int = 1, dilation: Ints = 1) -> Tensor:
    """The gradient of the 1-D convolution for its input, with filters [in, out / groups, ...]."""
def conv_transpose2d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1, padding: Ints = 0, output_padding: Ints = 0, groups: int = 1, dilation: Ints = 1) -> Tensor:
    """The gradient of the 2-D convolution for its input, with filters [in, out / groups, ...]."""
def conv_transpose3d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1, padding: Ints = 0, output_padding: Ints = 0, groups: int = 1, dilation: Ints = 1) -> Tensor:
    """The gradient of the 3-D convolution for its input, with filters [in, out / groups, ...]."""
def cosine_embedding_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """For the cosine of two rows: 1 - cos where the target is 1, max(0, cos - margin) where -1."""
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-08) -> Tensor:
    """The cosine of the angle between vectors along `dim`. No length counts as less than `eps`."""
def cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None, ignore_index: int = -100, reduce: bool | None = None, reduction: str = 'mean', label_smoothing: float = 0.0) -> Tensor:
    """The cross-entropy of logits [batch, classes, ...] against labels or probabilities."""
def ctc_loss(log_probs: Tensor, targets: Tensor, input_lengths: Tensor | Sequence[int], target_lengths: Tensor | Sequence[int], blank: int = 0, reduction: str = 'mean', zero_infinity: bool = False) -> Tensor:
    """Minus the log-chance that a path through log_probs [time, batch, classes] spells the target.

    `targets` is [batch, labels], or all of them end to end. A mean first divides each loss by its
    target's length. A target that no path spells has no gradient, and a loss of inf, or with
    `zero_infinity` of 0. The lengths are read by the host, so they are best kept there.
    """
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p` and scale the rest by 1 / (1 - p)."""
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of [batch, channels, length], or of one such sample."""
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of [batch, channels, ...]. The first axis is always the batch."""
def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of [batch, channels, D, H, W], or of one such sample."""
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, else alpha * (exp(x) - 1)."""
def elu_(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`elu`, in place."""
def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None, max_norm: float | None = None, norm_type: float = 2.0, scale_grad_by_freq: bool = False, sparse: bool = False) -> Tensor:
    """The rows of `weight` that `input` names. Row `padding_idx` gets no gradient.

    Rows that are read are first scaled down, in place, to a norm of at most `max_norm`. With
    `sparse`, the weight's `.grad` is a `SelectedRows`, whatever the table's height.
    """
def embedding_bag(input: Tensor, weight: Tensor, offsets: Tensor | None = None, max_norm: float | None = None, norm_type: float = 2, scale_grad_by_freq: bool = False, mode: str = 'mean', sparse: bool = False, per_sample_weights: Tensor | None = None, include_last_offset: bool = False, padding_idx: int | None = None) -> Tensor:
    """The sum, mean or max of the rows of `weight` in each bag. An empty bag gives zeros.

    The bags are the rows of a 2-D input, or the runs of a 1-D one that start at `offsets`, of which
    the last is an end if `include_last_offset`. `padding_idx` counts as absent. A sum may be
    weighted by `per_sample_weights`. The other arguments are those of `embedding`.
    """
def feature_alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """`alpha_dropout` of whole channels of [batch, channels, ...]."""
def fold(input: Tensor, output_size: Ints, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1) -> Tensor:
    """Put columns such as `unfold` makes back into images. Where patches overlap, they add up."""
def fractional_max_pool2d(input: Tensor, kernel_size: Ints, output_size: Ints | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: bool = False, _random_samples: Tensor | None = None) -> Any:
    """The maxima of 2-D windows at random strides, and on request their flat positions.

    There are `output_size` windows, or `output_ratio` times the input's size. `_random_samples`
    [batch, channels, axes], in [0, 1), stands in for the random numbers.
    """
def fractional_max_pool3d(input: Tensor, kernel_size: Ints, output_size: Ints | None = None, output_ratio: float | Sequence[float] | None = None, return_indices: bool = False, _random_samples: Tensor | None = None) -> Any:
    """The maxima of 3-D windows at random strides, and on request their flat positions.

    There are `output_size` windows, or `output_ratio` times the input's size. `_random_samples`
    [batch, channels, axes], in [0, 1), stands in for the random numbers.
    """
def gaussian_nll_loss(input: Tensor, target: Tensor, var: Tensor | float, full: bool = False, eps: float = 1e-06, reduction: str = 'mean') -> Tensor:
    """(log(var) + (input - target) ** 2 / var) / 2, and with `full` the constant log(2π) / 2.

    `var` is a number, or has the input's shape, without its last axis or with one size of 1. It
    counts as `eps` at least, and gets its gradient even then.
    """
def gelu(input: Tensor, approximate: str = 'none') -> Tensor:
    """x times the normal distribution function of x, or its approximation by `"tanh"`."""
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of the input along `dim`, times the sigmoid of the second half."""
def grid_sample(input: Tensor, grid: Tensor, mode: str = 'bilinear', padding_mode: str = 'zeros', align_corners: bool | None = None) -> Tensor:
    """The input [N, C, H, W] interpolated at the points of a grid [N, h, w, 2]; likewise in 3-D.

    The modes are bilinear, nearest, and for images bicubic. Outside the input lie zeros, its
    border, or its reflection. With `align_corners`, -1 and 1 are the centres of the corner pixels,
    and not their outer edges.
    """
def group_norm(input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-05) -> Tensor:
    """Normalise each group of channels of each sample, then scale and shift each channel."""
def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """softmax((logits + Gumbel noise) / tau): a differentiable draw of a category.

    With `hard` the result is one-hot, and still has the gradient of the soft one.
    """
def hardshrink(input: Tensor, lambd: float = 0.5, *, out: Tensor | None = None) -> Tensor:
    """0 where |x| is at most `lambd`, else x."""
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """x / 6 + 1 / 2, clamped to [0, 1]."""
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * hardsigmoid(x)."""
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """x, clamped to [min_val, max_val]."""
def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """`hardtanh`, in place."""
def hinge_embedding_loss(input: Tensor, target: Tensor, margin: float = 1.0, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """For distances x: x where the target is 1, and max(0, margin - x) where it is -1."""
def huber_loss(input: Tensor, target: Tensor, reduction: str = 'mean', delta: float = 1.0, weight: Tensor | None = None) -> Tensor:
    """Half the squared difference up to `delta`, and a straight line from there on."""
def instance_norm(input: Tensor, running_mean: Tensor | None = None, running_var: Tensor | None = None, weight: Tensor | None = None, bias: Tensor | None = None, use_input_stats: bool = True, momentum: float = 0.1, eps: float = 1e-05) -> Tensor:
    """`batch_norm`, with each sample normalised by its own moments if `use_input_stats`."""
def interpolate(input: Tensor, size: Ints | None = None, scale_factor: float | Sequence[float] | None = None, mode: str = 'nearest', align_corners: bool | None = None, recompute_scale_factor: bool | None = None, antialias: bool = False) -> Tensor:
    """Resize the axes after [batch, channels] to `size`, or by `scale_factor`.

    The modes are nearest, nearest-exact, area, linear, bilinear, trilinear, bicubic and lanczos.
    `align_corners` maps the centres of the corner elements onto each other, not their outer edges.
    `antialias` widens the filter when shrinking, as Pillow does. Besides floats, the nearest
    modes and those for images alone (bilinear, bicubic and lanczos) take uint8.
    """
def kl_div(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', log_target: bool = False) -> Tensor:
    """target * (log(target) - input), for an input of log-probabilities.

    The divergence proper is `reduction="batchmean"`: the sum over the size of the first axis.
    """
def l1_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', weight: Tensor | None = None) -> Tensor:
    """The absolute differences, optionally weighted, then reduced."""
def layer_norm(input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-05) -> Tensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last axes, of that shape."""
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, else negative_slope * x."""
def leaky_relu_(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`leaky_relu`, in place."""
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias, for an input [..., in] and a weight [out, in]."""
def linear_cross_entropy(input: Tensor, linear_weight: Tensor, target: Tensor, *, linear_bias: Tensor | None = None, weight: Tensor | None = None, reduction: str = 'mean', ignore_index: int | None = None, label_smoothing: float = 0.0, options: LinearCrossEntropyOptions | None = None) -> Tensor:
    """`cross_entropy` of `linear`, for a `linear_weight` [classes, ..., features].

    With `options`, the logits of only a part of the batch exist at a time.
    """
def local_response_norm(input: Tensor, size: int, alpha: float = 0.0001, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """x / (k + alpha * mean(x ** 2)) ** beta, where the mean is over `size` channels around x."""
def log_softmax(input: Tensor, dim: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """log(softmax(x)), without the underflow of computing it that way."""
def logsigmoid(input: Tensor) -> Tensor:
    """log(sigmoid(x)), accurate in both tails."""
def lp_pool1d(input: Tensor, norm_type: float, kernel_size: Ints, stride: Ints | None = None, ceil_mode: bool = False) -> Tensor:
    """sum(x ** p) ** (1 / p) over each 1-D window, for p = `norm_type`.

    A window that hangs over the end is scaled up to a whole one.
    """
def lp_pool2d(input: Tensor, norm_type: float, kernel_size: Ints, stride: Ints | None = None, ceil_mode: bool = False) -> Tensor:
    """sum(x ** p) ** (1 / p) over each 2-D window, for p = `norm_type`.

    A window that hangs over the end is scaled up to a whole one.
    """
def lp_pool3d(input: Tensor, norm_type: float, kernel_size: Ints, stride: Ints | None = None, ceil_mode: bool = False) -> Tensor:
    """sum(x ** p) ** (1 / p) over each 3-D window, for p = `norm_type`.

    A window that hangs over the end is scaled up to a whole one.
    """
def margin_ranking_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """max(0, margin - target * (input1 - input2)), for a target of 1 or -1."""
def max_pool1d(input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """The maximum of each 1-D window, and on request its flat position in its channel."""
def max_pool2d(input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """The maximum of each 2-D window, and on request its flat position in its channel."""
def max_pool3d(input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, dilation: Ints = 1, ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """The maximum of each 3-D window, and on request its flat position in its channel."""
def max_unpool1d(input: Tensor, indices: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, output_size: Sequence[int] | None = None) -> Tensor:
    """Zeros, with the maxima of an 1-D pooling put back at the positions that it gave.

    `output_size` picks among the sizes that would have been pooled to the input's.
    """
def max_unpool2d(input: Tensor, indices: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, output_size: Sequence[int] | None = None) -> Tensor:
    """Zeros, with the maxima of an 2-D pooling put back at the positions that it gave.

    `output_size` picks among the sizes that would have been pooled to the input's.
    """
def max_unpool3d(input: Tensor, indices: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, output_size: Sequence[int] | None = None) -> Tensor:
    """Zeros, with the maxima of an 3-D pooling put back at the positions that it gave.

    `output_size` picks among the sizes that would have been pooled to the input's.
    """
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * tanh(softplus(x))."""
def mse_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', weight: Tensor | None = None) -> Tensor:
    """The squared differences, optionally weighted, then reduced."""
def multi_head_attention_forward(query: Tensor, key: Tensor, value: Tensor, embed_dim_to_check: int, num_heads: int, in_proj_weight: Tensor | None, in_proj_bias: Tensor | None, bias_k: Tensor | None, bias_v: Tensor | None, add_zero_attn: bool, dropout_p: float, out_proj_weight: Tensor, out_proj_bias: Tensor | None, training: bool = True, key_padding_mask: Tensor | None = None, need_weights: bool = True, attn_mask: Tensor | None = None, use_separate_proj_weight: bool = False, q_proj_weight: Tensor | None = None, k_proj_weight: Tensor | None = None, v_proj_weight: Tensor | None = None, static_k: Tensor | None = None, static_v: Tensor | None = None, average_attn_weights: bool = True, is_causal: bool = False) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes, on inputs [length, batch, features].

    `static_k` and `static_v`, as [batch * heads, length, features of a head], stand in for the
    projected key and value.
    """
def multi_margin_loss(input: Tensor, target: Tensor, p: int = 1, margin: float = 1.0, weight: Tensor | None = None, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """The sum of max(0, margin - x[label] + x[i]) ** p / classes, over the other classes i.

    Each sample's loss is scaled by its label's weight.
    """
def multilabel_margin_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """The sum of max(0, 1 - x[j] + x[i]) / classes, over labels j and other classes i.

    A row of the target lists its sample's labels, up to the first -1.
    """
def multilabel_soft_margin_loss(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """For each sample, the mean of `binary_cross_entropy_with_logits` over the last axis."""
def nll_loss(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None, ignore_index: int = -100, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """The negative log-likelihood of the labels, for log-probabilities [batch, classes, ...]."""
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12, out: Tensor | None = None) -> Tensor:
    """Each vector along `dim` divided by its p-norm, or by `eps` if that is larger."""
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """For each label, an int64 vector with a one at that place. -1 classes means enough for all."""
def pad(input: Tensor, pad: Sequence[int], mode: str = 'constant', value: float | None = None) -> Tensor:
    """Pad the trailing axes: `pad` has a (before, after) pair for each, the last axis first.

    The mode is `"constant"`, `"reflect"`, `"replicate"` or `"circular"`. A negative amount crops.
    """
def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-06, keepdim: bool = False) -> Tensor:
    """The p-norm of x1 - x2 + eps along the last axis."""
def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm distance of each row to each later one: the upper triangle of `cdist`, flat."""
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Rearrange [..., C·r², H, W] into [..., C, H·r, W·r], for the factor r."""
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Rearrange [..., C, H·r, W·r] into [..., C·r², H, W]: the inverse of `pixel_shuffle`."""
def poisson_nll_loss(input: Tensor, target: Tensor, log_input: bool = True, full: bool = False, size_average: bool | None = None, eps: float = 1e-08, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """rate - target * log(rate), where the input is log(rate), or without `log_input` the rate.

    `full` adds Stirling's approximation of log(target!) where the target is above 1.
    """
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with a learnable slope: one for each channel (axis 1), or one for all."""
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """x, clamped to [0, 6]."""
def relu_(input: Tensor, inplace: bool = False) -> Tensor:
    """`relu`, in place."""
def rms_norm(input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    """x / sqrt(mean(x ** 2) + eps) * weight, over the last axes, of that shape.

    `eps` defaults to the machine epsilon of float64 for that dtype, and else of float32.
    """
def rrelu(input: Tensor, lower: float = 0.125, upper: float = 0.3333333333333333, training: bool = False, inplace: bool = False) -> Tensor:
    """`minifw.rrelu`, with `inplace` for `generator`."""
def rrelu_(input: Tensor, lower: float = 0.125, upper: float = 0.3333333333333333, training: bool = False, generator: Generator | None = None) -> Tensor:
    """`rrelu`, in place."""
def scaled_dot_product_attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, dropout_p: float = 0.0, is_causal: bool = False, *, scale: float | None = None, enable_gqa: bool = False) -> Tensor:
    """dropout(softmax(scale * query @ key.mT + attn_mask)) @ value.

    A bool mask is True where a query may attend; with `is_causal`, query i sees keys 0 to i only.
    A query that sees no key gives zeros. `scale` defaults to 1 / sqrt(E), for E features. With
    `enable_gqa`, each head (axis -3) of the key and the value serves several of the query's.
    """
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`elu`, with the alpha and the scale that preserve a mean of 0 and a variance of 1."""
def selu_(input: Tensor, inplace: bool = False) -> Tensor:
    """`selu`, in place."""
def sigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 / (1 + exp(-x))."""
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x)."""
def smooth_l1_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', beta: float = 1.0) -> Tensor:
    """The absolute difference, rounded off to a parabola below `beta`: `huber_loss` / beta."""
def soft_margin_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """log(1 + exp(-target * input)), for a target of 1 or -1."""
def softmax(input: Tensor, dim: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """exp(x), scaled so that it sums to one along `dim`."""
def softmin(input: Tensor, dim: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """softmax(-x)."""
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta * x)) / beta, or x itself where beta * x is above the threshold."""
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """x, moved toward 0 by `lambd`, but not past it."""
def softsign(input: Tensor) -> Tensor:
    """x / (1 + |x|)."""
def tanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent of each element."""
def tanhshrink(input: Tensor) -> Tensor:
    """x - tanh(x)."""
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """x where it is above the threshold, else `value`."""
def threshold_(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`threshold`, in place."""
def triplet_margin_loss(anchor: Tensor, positive: Tensor, negative: Tensor, margin: float = 1.0, p: float = 2, eps: float = 1e-06, swap: bool = False, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """max(0, margin + distance(anchor, positive) - distance(anchor, negative)).

    With `swap`, the positive stands in for the anchor where it is nearer to the negative.
    """
def triplet_margin_with_distance_loss(anchor: Tensor, positive: Tensor, negative: Tensor, *, distance_function: Callable[[Tensor, Tensor], Tensor] | None = None, margin: float = 1.0, swap: bool = False, reduction: str = 'mean') -> Tensor:
    """`triplet_margin_loss` with any distance. The default is `pairwise_distance`."""
def unfold(input: Tensor, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1) -> Tensor:
    """The patches of [batch, channels, H, W] as columns [batch, channels * kH * kW, places]."""
def upsample(input: Tensor, size: Ints | None = None, scale_factor: float | Sequence[float] | None = None, mode: str = 'nearest', align_corners: bool | None = None) -> Tensor:
    """The older name of `interpolate`."""
def upsample_bilinear(input: Tensor, size: Ints | None = None, scale_factor: float | Sequence[float] | None = None) -> Tensor:
    """Bilinear `interpolate`, with `align_corners`."""
def upsample_nearest(input: Tensor, size: Ints | None = None, scale_factor: float | Sequence[float] | None = None) -> Tensor:
    """`interpolate` by the nearest element."""
