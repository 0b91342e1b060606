"""The op table: for each op, a call, a NumPy reference, and what to draw its inputs from."""

import operator
from typing import NamedTuple

import numpy as np

import minifw as fw
from minifw.nn import functional as F
from minifw_tests.ops import references as ref


class Draw(NamedTuple):
    """An input in the dtype under test. Any other input is passed as it is."""

    shape: tuple
    low: float = -2.0
    high: float = 2.0


class Row(NamedTuple):
    name: str  # the op's public name, then after a slash what the row is about
    op: object
    reference: object
    inputs: tuple


ROWS = []


def row(name, op, reference, *inputs):
    ROWS.append(Row(name, op, reference, inputs))


def real(*shape):
    return Draw(shape)


def positive(*shape):
    return Draw(shape, 0.5, 4.0)


def unit(*shape):
    return Draw(shape, -0.9, 0.9)


X = real(3, 4)
CUBE = real(2, 3, 4)
MASK = np.arange(12).reshape(3, 4) % 3 == 1
LABELS = np.array([2, 0, -100, 3, 2])
CLASS_WEIGHTS = np.array([0.5, 1.0, 2.0, 1.5])

# fmt: off

# One operand.
for name, reference, domain in [
    ("neg", np.negative, X), ("abs", np.abs, X), ("square", np.square, X),
    ("sign", lambda x: np.sign(1 * x), X), ("floor", np.floor, X), ("ceil", np.ceil, X),
    ("trunc", np.trunc, X), ("round", np.round, X), ("reciprocal", lambda x: 1 / x, positive(3, 4)),
    ("sqrt", np.sqrt, positive(3, 4)), ("rsqrt", lambda x: x**-0.5, positive(3, 4)),
    ("exp", np.exp, X), ("expm1", np.expm1, X), ("log", np.log, positive(3, 4)),
    ("log1p", np.log1p, positive(3, 4)), ("log2", np.log2, positive(3, 4)),
    ("log10", np.log10, positive(3, 4)), ("sin", np.sin, X), ("cos", np.cos, X),
    ("tan", np.tan, unit(3, 4)), ("asin", np.arcsin, unit(3, 4)), ("acos", np.arccos, unit(3, 4)),
    ("atan", np.arctan, X), ("sinh", np.sinh, X), ("cosh", np.cosh, X), ("tanh", np.tanh, X),
    ("sigmoid", ref.sigmoid, X), ("erf", ref.erf, X), ("relu", lambda x: np.maximum(x, 0), X),
    ("isnan", np.isnan, X), ("isinf", np.isinf, X), ("isfinite", np.isfinite, X),
    ("logical_not", np.logical_not, X), ("bitwise_not", np.invert, X), ("clone", np.copy, X),
]:
    row(name, getattr(fw, name), reference, domain)

# Activations.
row("F.leaky_relu", lambda x: F.leaky_relu(x, 0.2), lambda x: np.where(x > 0, x, 0.2 * x), X)
row("F.hardtanh", lambda x: F.hardtanh(x, 0, 1), lambda x: np.clip(x, 0, 1), X)
row("F.relu6", F.relu6, lambda x: np.clip(x, 0, 6), Draw((3, 4), -3, 9))
row("F.elu", lambda x: F.elu(x, 0.7), lambda x: np.where(x > 0, x, 0.7 * np.expm1(x)), X)
row("F.gelu", F.gelu, lambda x: x * (1 + ref.erf(x / 2**0.5)) / 2, X)
row("F.gelu/tanh", lambda x: F.gelu(x, "tanh"),
    lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2, X)
row("F.silu", F.silu, lambda x: x * ref.sigmoid(x), X)
row("F.softplus", lambda x: F.softplus(x, 2, 2),
    lambda x: np.where(x > 1, x, np.log1p(np.exp(2 * x)) / 2), X)
row("F.logsigmoid", F.logsigmoid, lambda x: np.log(ref.sigmoid(x)), X)
row("softmax", lambda x: fw.softmax(x, 1), lambda x: ref.softmax(x, 1), CUBE)
row("log_softmax", lambda x: fw.log_softmax(x, -1), lambda x: np.log(ref.softmax(x, -1)), CUBE)

# Two operands, which broadcast.
for name, reference, domain in [
    ("add", np.add, real), ("sub", np.subtract, real), ("mul", np.multiply, real),
    ("div", np.true_divide, positive), ("floor_divide", np.floor_divide, positive),
    ("remainder", np.remainder, positive), ("pow", np.power, positive),
    ("maximum", np.maximum, real), ("minimum", np.minimum, real),
    ("clamp_min", np.maximum, real), ("clamp_max", np.minimum, real),
    ("eq", np.equal, real), ("ne", np.not_equal, real), ("lt", np.less, real),
    ("le", np.less_equal, real), ("gt", np.greater, real), ("ge", np.greater_equal, real),
    ("logical_and", np.logical_and, real), ("logical_or", np.logical_or, real),
    ("logical_xor", np.logical_xor, real), ("bitwise_and", np.bitwise_and, real),
    ("bitwise_or", np.bitwise_or, real), ("bitwise_xor", np.bitwise_xor, real),
    ("bitwise_left_shift", np.left_shift, positive),
    ("bitwise_right_shift", np.right_shift, positive), ("isclose", np.isclose, real),
]:
    row(name, getattr(fw, name), reference, domain(2, 1, 4), domain(3, 1))

row("add/alpha", lambda x, y: fw.add(x, y, alpha=3), lambda x, y: x + 3 * y, X, real(4))
row("sub/from a number", lambda x: 3 - x, lambda x: 3 - x, X)
row("mul/0-d", fw.mul, np.multiply, real(), real())
row("div/of a number", lambda x: 3 / x, lambda x: 3 / x, positive(3, 4))
row("div/trunc", lambda x, y: fw.div(x, y, rounding_mode="trunc"),
    lambda x, y: np.trunc(x / y), Draw((3, 4), -9, 9), positive(4))
row("pow/cube", lambda x: x**3, lambda x: x**3, X)
row("pow/of a number", lambda x: 2**x, lambda x: 2**x, positive(3, 4))
row("addcmul", lambda *xs: fw.addcmul(*xs, value=2), lambda x, y, z: x + 2 * y * z, X, X, real(4))
row("addcdiv", lambda *xs: fw.addcdiv(*xs, value=2), lambda x, y, z: x + 2 * y / z,
    X, X, positive(4))
row("lerp", fw.lerp, lambda x, y, w: x + w * (y - x), X, real(4), unit(3, 1))
row("where", fw.where, np.where, MASK, X, real(4))
row("masked_fill", lambda x, m: x.masked_fill(m, 1), lambda x, m: np.where(m, 1, x), X, MASK)
row("clamp", lambda x: x.clamp(0, 1), lambda x: np.clip(x, 0, 1), X)

# Reductions.
for name, reference in [
    ("sum", np.sum), ("mean", np.mean), ("amax", np.max), ("amin", np.min), ("all", np.all),
    ("any", np.any), ("var", lambda x, *a, **k: np.var(x, *a, ddof=1, **k)),
    ("std", lambda x, *a, **k: np.std(x, *a, ddof=1, **k)),
    ("logsumexp", lambda x, *a, **k: np.log(np.sum(np.exp(x), *a, **k))),
]:
    op = getattr(fw, name)
    row(name, lambda x, f=op: f(x, (0, 2)), lambda x, f=reference: f(x, (0, 2)), CUBE)
    row(f"{name}/keepdim", lambda x, f=op: f(x, -2, keepdim=True),
        lambda x, f=reference: f(x, -2, keepdims=True), CUBE)

row("sum/everything", fw.sum, np.sum, CUBE)
row("max/everything", fw.max, np.max, CUBE)
row("max", lambda x: x.max(1), lambda x: (x.max(1), x.argmax(1)), CUBE)
row("min", lambda x: x.min(0), lambda x: (x.min(0), x.argmin(0)), CUBE)
row("argmax", fw.argmax, np.argmax, CUBE)
row("argmin", lambda x: x.argmin(1), lambda x: x.argmin(1), CUBE)
row("cumsum", lambda x: x.cumsum(1), lambda x: x.cumsum(1), CUBE)
for p in (1, 2, 3, np.inf):
    row(f"norm/{p}", lambda x, p=p: x.norm(p, 1), lambda x, p=p: np.linalg.norm(x, p, 1), X)
row("sort", lambda x: x.sort(0), lambda x: (np.sort(x, 0), np.argsort(x, 0, kind="stable")), X)
row("argsort", lambda x: x.argsort(descending=True),
    lambda x: np.argsort(-1.0 * x, kind="stable"), X)
row("topk", lambda x: x.topk(2).values, lambda x: np.sort(x)[:, :-3:-1], X)

# Shapes.
row("reshape", lambda x: x.reshape(4, -1), lambda x: x.reshape(4, -1), CUBE)
row("flatten", lambda x: x.flatten(1), lambda x: x.reshape(2, 12), CUBE)
row("unflatten", lambda x: x.unflatten(2, (-1, 2)), lambda x: x.reshape(2, 3, 2, 2), CUBE)
row("squeeze", fw.squeeze, np.squeeze, real(1, 3, 1))
row("unsqueeze", lambda x: x.unsqueeze(-2), lambda x: x[:, None], X)
row("permute", lambda x: x.permute(1, 2, 0), lambda x: x.transpose(1, 2, 0), CUBE)
row("transpose", lambda x: x.transpose(0, 2), lambda x: x.swapaxes(0, 2), CUBE)
row("t", fw.t, np.transpose, X)
row("movedim", lambda x: x.movedim(0, -1), lambda x: np.moveaxis(x, 0, -1), CUBE)
row("broadcast_to", lambda x: x.broadcast_to((2, 3, 4)),
    lambda x: np.broadcast_to(x, (2, 3, 4)), real(3, 1))
row("Tensor.repeat", lambda x: x.repeat(2, 1, 2), lambda x: np.tile(x, (2, 1, 2)), X)
row("flip", lambda x: x.flip(0, 2), lambda x: x[::-1, :, ::-1], CUBE)
row("cat", lambda *xs: fw.cat(xs, 1), lambda *xs: np.concatenate(xs, 1), X, real(3, 2), real(3, 1))
row("stack", lambda *xs: fw.stack(xs, -1), lambda *xs: np.stack(xs, -1), X, X)
row("split", lambda x: x.split(3, 1), lambda x: (x[:, :3], x[:, 3:]), X)
row("chunk", lambda x: x.chunk(2), lambda x: (x[:2], x[2:]), X)
row("unbind", fw.unbind, tuple, X)
row("narrow", lambda x: x.narrow(1, -3, 2), lambda x: x[:, 1:3], X)
row("select", lambda x: x.select(1, -1), lambda x: x[:, -1], X)
for mode, numpy_mode in [
    ("constant", "constant"), ("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap"),
]:
    row(f"F.pad/{mode}", lambda x, m=mode: F.pad(x, (2, 1, 0, 2), m),
        lambda x, m=numpy_mode: np.pad(x, [(0, 0), (0, 2), (2, 1)], m), CUBE)

# Indexing and assignment.
row("Tensor.__getitem__/slices", lambda x: x[1, None, ::-2], lambda x: x[1, None, ::-2], CUBE)
row("Tensor.__getitem__/repeats", lambda x, i: x[:, i], lambda x, i: x[:, i],
    CUBE, np.array([[2, 0], [-1, 2]]))
row("Tensor.__getitem__/mask", operator.getitem, operator.getitem, X, MASK)
row("index_select", lambda x, i: x.index_select(1, i), lambda x, i: x[:, i], X, np.array([3, 3, 0]))
row("gather", lambda x, i: x.gather(1, i), lambda x, i: np.take_along_axis(x, i, 1),
    X, np.array([[1, 1], [0, 3], [2, 0]]))
row("nonzero", fw.nonzero, np.argwhere, X)


def assigned(x, value, key):
    result = x.clone() if fw.is_tensor(x) else x.copy()
    result[key] = value
    return result


def scaled_through_view(x, y):
    result = x.clone() if fw.is_tensor(x) else x.copy()
    sibling, view = result.T, result[1:]
    view *= y
    return sibling


row("Tensor.__setitem__/slices", *[lambda x, v: assigned(x, v, np.s_[1:, ::2])] * 2, X, real(2))
row("Tensor.__setitem__/positions", assigned, assigned, X, real(2, 4), np.array([2, 0]))
row("Tensor.__setitem__/mask", *[lambda x, m: assigned(x, 1, m)] * 2, X, MASK)
row("mul/in place through a view", scaled_through_view, scaled_through_view, X, real(4))

# Products.
for about, left, right in [
    ("matrices", (3, 4), (4, 2)), ("vectors", (4,), (4,)), ("vector on the left", (4,), (2, 4, 3)),
    ("vector on the right", (2, 3, 4), (4,)), ("batch by matrix", (2, 3, 4), (4, 2)),
    ("batches that broadcast", (2, 1, 3, 4), (3, 4, 2)),
]:
    row(f"matmul/{about}", fw.matmul, np.matmul, real(*left), real(*right))
row("mm", fw.mm, np.matmul, X, real(4, 2))
row("bmm", fw.bmm, np.matmul, CUBE, real(2, 4, 2))
row("mv", fw.mv, np.matmul, X, real(4))
row("dot", fw.dot, np.dot, real(4), real(4))
row("outer", fw.outer, np.outer, real(3), real(4))
row("F.linear", F.linear, lambda x, w, b: x @ w.T + b, CUBE, real(5, 4), real(5))

# Layers and losses.
for about, options in [
    ("plain", {}), ("stride and padding", {"stride": 2, "padding": 1}),
    ("dilation and groups", {"dilation": 2, "padding": 2, "groups": 2}),
]:
    row(f"F.conv2d/{about}", lambda *xs, o=options: F.conv2d(*xs, **o),
        lambda *xs, o=options: ref.conv2d(*xs, **o),
        real(2, 2, 4, 5), real(4, 2 // options.get("groups", 1), 3, 2), real(4))
row("F.conv2d/same", lambda x, w: F.conv2d(x, w, padding="same"),
    lambda x, w: ref.conv2d(x, w, padding=((1, 1), (0, 1))), real(1, 2, 4, 4), real(2, 2, 3, 2))
row("F.max_pool2d", lambda x: F.max_pool2d(x, 2), lambda x: ref.max_pool2d(x, 2, 2),
    real(2, 2, 4, 5))
row("F.max_pool2d/overlapping, ceil_mode", lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    lambda x: ref.max_pool2d(x, 3, 2, ((1, 2), (1, 1))), real(1, 2, 4, 5))
row("F.batch_norm/training", lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True),
    ref.batch_norm, real(2, 2, 4, 4), real(2), real(2))
row("F.batch_norm/evaluation",
    lambda x, w, b: F.batch_norm(x, w.new_tensor([1, -1]), w.new_tensor([2, 0.5]), w, b),
    lambda x, w, b: ref.batch_norm(x, w, b, np.array([1, -1]), np.array([2, 0.5])),
    real(2, 2, 4, 4), real(2), real(2))
row("F.mse_loss", F.mse_loss, lambda x, y: np.mean((x - y) ** 2), X, X)
row("F.nll_loss", F.nll_loss, ref.nll_loss, real(5, 4), LABELS)
row("F.cross_entropy", F.cross_entropy, ref.cross_entropy, real(5, 4), LABELS)
row("F.cross_entropy/weights and smoothing",
    lambda x, y: F.cross_entropy(x, y, x.new_tensor(CLASS_WEIGHTS), label_smoothing=0.2),
    lambda x, y: ref.cross_entropy(x, y, CLASS_WEIGHTS, 0.2), real(5, 4), LABELS)
row("F.cross_entropy/pixels", F.cross_entropy, ref.cross_entropy,
    CUBE, np.array([[0, 1, 2, -100], [2, 2, 0, 1]]))
row("F.cross_entropy/probabilities", F.cross_entropy,
    lambda x, p: -(p * np.log(ref.softmax(x, 1))).sum(1).mean(), X, positive(3, 4))
