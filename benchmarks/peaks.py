"""Resident memory of single calls on inputs of 32 MB, beside PyTorch's. It needs Linux.

python peaks.py [--all] [--dtype bfloat16] [TEXT ...]

Each call runs in a process of its own: without gradients, and then forward and backward. A figure
is the megabytes of the inputs plus the rise to the peak. Without `--all`, only the calls that take
over twice what PyTorch takes are shown. TEXT picks the calls that contain it.
"""

import argparse
import importlib
import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

MATRIX = (2048, 4096)
# The inputs that a call may name. Floats lie between 0 and 1.
FLOATS = {
    "x": MATRIX, "y": MATRIX, "z": MATRIX, "row": (4096,), "flat": (1 << 23,),
    "square": (2048, 2048), "points": (1024, 64), "sound": (1, 1, 1 << 23),
    "signals": (16, 64, 8192), "images": (8, 64, 128, 128), "photo": (1, 3, 1600, 1600),
    "volumes": (2, 16, 64, 64, 64), "heads": (4, 8, 1024, 64), "channel": (64,),
    "taps": (1, 1, 5), "filters1": (64, 64, 3), "filters2": (64, 64, 3, 3), "own": (64, 1, 3, 3),
    "filters3": (16, 16, 3, 3, 3), "colours": (3, 3, 3, 3),
}  # fmt: skip
INTEGERS = {"index": (MATRIX, 2048), "labels": ((2048,), 2048), "words": ((1 << 22,), 1000)}

UNARY = """abs acos acosh asin asinh atan atanh ceil clone cos cosh deg2rad digamma erf erfc erfinv
    exp exp2 expm1 floor frac isfinite isinf isnan lgamma log log10 log1p log2 logit nan_to_num neg
    reciprocal round rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc tril triu nonzero
    sum mean prod max median nanmedian nansum nanmean std var norm argmax any count_nonzero unique
    diff sort argsort"""
BINARY = """add sub mul div pow atan2 copysign floor_divide fmax fmod hypot isclose logaddexp lt
    logical_and maximum remainder xlogy"""
ALONG = """sum mean prod max amax argmax median std var std_mean logsumexp softmax log_softmax
    cumsum cumprod cummax logcumsumexp"""
ACTIVATIONS = """celu elu gelu glu hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish relu
    relu6 selu silu softplus softsign dropout normalize"""
LOSSES = """binary_cross_entropy binary_cross_entropy_with_logits cross_entropy huber_loss l1_loss
    mse_loss smooth_l1_loss"""
FILLS = "uniform_() normal_() exponential_() bernoulli_() random_(9)"
OTHERS = """
    fw.rand(1 << 23); fw.randn(1 << 23); fw.randn((1 << 23) + 1); fw.randint(9, (1 << 22,))
    fw.randperm(1 << 22); fw.bernoulli(x); fw.normal(x, y); fw.randn_like(x.T)
    fw.multinomial(x, 1); fw.multinomial(x, 9); fw.multinomial(x, 9, True)
    fw.nn.Linear(4096, 2048); fw.nn.Embedding(4096, 2048); fw.nn.init.trunc_normal_(x.detach())
    fw.nn.init.orthogonal_(square.detach()); fw.arange(1 << 22); fw.linspace(0, 1, 1 << 23)
    fw.eye(3000); F.one_hot(labels, 2048); x.half(); x.long(); x.T.contiguous()
    x ** 2; x ** 2.5; 2 ** x; x.clamp(0.2, 0.8); x.lerp(y, 0.3); x.lerp(y, z); x.addcmul(y, z)
    x.where(mask, y); x.masked_fill(mask, 0); x[mask]; x.masked_scatter(mask, y); x.polygamma(2)
    x.norm(1); x.norm(3, 1); x.norm(2, 1); x.norm(math.inf); fw.linalg.vector_norm(x, dim=0)
    x.topk(5); flat.topk(5); flat.sort(); x.kthvalue(9); x.quantile(0.3, 1); fw.isin(words, labels)
    fw.bucketize(x, row.sort().values); words.bincount(); words.unique(return_inverse=True)
    x[labels]; x[:, labels]; x.index_select(1, labels); x.gather(1, index); x.take(index)
    x.scatter(1, index, y); x.scatter_add(1, index, y); x.scatter_reduce(1, index, y, 'amax')
    x.index_add(0, labels, y); F.embedding(labels, x); fw.cat([x, y]); fw.stack([x, y], 2)
    x.flip(1); x.roll(5, 1); x.repeat(2, 1); x.repeat_interleave(2, 1); x.chunk(4)[0].clone()
    F.pad(images, (1, 1, 1, 1)); F.pad(images, (1, 1, 1, 1), 'reflect')
    F.pad(sound, (9, 9), 'replicate'); F.pad(images, (1, 1, 1, 1), 'circular')
    F.pixel_shuffle(images, 2); F.unfold(images, 2, stride=2); F.fold(x, (128, 128), 2, stride=2)
    square @ x; x @ row; F.linear(x, y); fw.einsum('ij,ij->i', x, y); flat @ flat; row.outer(row)
    fw.kron(points, own[0, 0]); fw.linalg.vecdot(x, y)
    x.view(64, 64, -1) @ square[:, :512]; square[:512] @ x.view(64, -1, 64)
    fw.einsum('bij,jk->bik', x.view(64, 64, -1), square)
    F.bilinear(x[:, :64], x[:, 64:128], y[:512].view(-1, 64, 64))
    fw.linalg.inv(square); fw.linalg.solve(square, x); fw.linalg.slogdet(square)[1]
    fw.cdist(points, points, 1); fw.cdist(points, points, 3); fw.cdist(points, points, math.inf)
    fw.cdist(square[:, :64], square[:, 64:128]); F.cosine_similarity(x, y)
    fw.cdist(points, points, compute_mode='donot_use_mm_for_euclid_dist')
    F.pairwise_distance(x, y); F.triplet_margin_loss(x, y, z); F.margin_ranking_loss(x, y, z)
    F.cross_entropy(x, labels); F.cross_entropy(x, labels, label_smoothing=0.1)
    F.nll_loss(x, labels); F.kl_div(x, y.detach(), reduction='sum')
    F.gelu(x, approximate='tanh'); F.prelu(images, channel); F.softmin(x, 1); F.dropout2d(images)
    F.layer_norm(x, (4096,), row, row); F.rms_norm(x, (4096,), row); F.instance_norm(images)
    F.group_norm(images, 8, channel, channel); F.batch_norm(images, None, None, channel, None, True)
    F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
    F.conv1d(sound, taps); F.conv1d(sound, taps, stride=2); F.conv1d(signals, filters1)
    F.conv1d(flat.view(1, 64, -1), filters1); F.conv1d(sound, taps.repeat(2, 1, 1))
    F.conv2d(images, filters2); F.conv2d(images, own, groups=64); F.conv2d(photo, colours)
    F.conv3d(volumes, filters3); F.conv_transpose1d(sound, taps, stride=2)
    F.conv_transpose2d(images, filters2); F.conv_transpose3d(volumes, filters3)
    F.max_pool1d(sound, 5, 1, 2); F.max_pool1d(sound, 4); F.max_pool2d(images, 2)
    F.max_pool2d(photo, 3, 1); F.max_pool3d(volumes, 2); F.max_pool3d(volumes, 3, 1)
    F.avg_pool1d(sound, 5, 1, 2); F.avg_pool1d(sound, 4); F.avg_pool2d(images, 2)
    F.avg_pool1d(sound, 5, 1, 2, count_include_pad=False); F.avg_pool2d(photo, 3, 1)
    F.avg_pool3d(volumes, 2); F.avg_pool3d(volumes, 3, 1); F.adaptive_avg_pool2d(images, 7)
    F.adaptive_avg_pool1d(sound, 4); F.adaptive_avg_pool1d(sound, 1000)
    F.adaptive_max_pool1d(sound, 1); F.adaptive_max_pool1d(sound, 1000)
    F.adaptive_max_pool2d(images, 7); F.adaptive_max_pool2d(photo, 1)
    F.interpolate(images, 200); F.interpolate(images, 200, mode='bilinear')
    F.interpolate(images, 50, mode='bicubic'); F.interpolate(images, 50, mode='area')
    F.interpolate(photo, 224, mode='bilinear', antialias=True)
    F.interpolate(sound, 1 << 22, mode='linear'); F.interpolate(volumes, 80, mode='trilinear')
"""
CALLS = [
    *(f"fw.{name}(x)" for name in UNARY.split()),
    *(f"fw.{name}(x, y)" for name in BINARY.split()),
    *(f"fw.{name}(x, {dim})" for name in ALONG.split() for dim in (0, 1)),
    *(f"F.{name}(x)" for name in ACTIVATIONS.split()),
    *(f"F.{name}(x, y.detach())" for name in LOSSES.split()),
    *(f"x.detach().{fill}" for fill in FILLS.split()),
    *(call.strip() for line in OTHERS.strip().splitlines() for call in line.split(";")),
]


def megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def make_input(fw, name, dtype):
    """It comes from NumPy, so that no framework has memory left over from making it."""
    rng = np.random.default_rng(list(name.encode()))
    if name == "mask":
        return fw.from_numpy(rng.random(MATRIX) < 0.5)
    if name in INTEGERS:
        shape, bound = INTEGERS[name]
        return fw.from_numpy(rng.integers(bound, size=shape))
    return fw.from_numpy(rng.random(FLOATS[name], np.float32)).to(getattr(fw, dtype))


def peak(framework, call, dtype, backward):
    fw = importlib.import_module(framework)
    code = compile(call, "call", "eval")
    names = {*FLOATS, *INTEGERS, "mask"}.intersection(code.co_names)
    inputs = {name: make_input(fw, name, dtype) for name in names if f".{name}(" not in call}
    for name in inputs.keys() & FLOATS.keys():
        inputs[name].requires_grad_(backward)
    Path("/proc/self/clear_refs").write_text("5")
    before, code_before = megabytes("VmRSS"), megabytes("RssFile")
    result = eval(code, {"fw": fw, "F": fw.nn.functional, "math": math, **inputs})
    if backward:
        result = result[0] if isinstance(result, tuple) else result
        if not getattr(result, "requires_grad", False):
            return math.nan
        result.backward(fw.ones_like(result))
    rise = megabytes("VmHWM") - before - (megabytes("RssFile") - code_before)
    return rise + sum(t.numel() * t.element_size() for t in inputs.values()) / 2**20


def in_child(*arguments):
    """The peak, or NaN if the call is refused, as PyTorch refuses some for half types."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        future = pool.submit(peak, *arguments)
        return math.nan if isinstance(future.exception(), RuntimeError) else future.result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="*", default=[""])
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--dtype", default="float32")
    options, frameworks = parser.parse_args(), ("minifw", "torch")
    for framework in frameworks:
        importlib.import_module(f"{framework}.nn.functional")
    # PyTorch loads some 30 MB of Python at the first backward pass that is given a gradient.
    importlib.import_module("torch.fx.experimental.symbolic_shapes")
    print("      forward        | forward and backward")
    print("minifw PyTorch ratio | minifw PyTorch ratio")
    for call in (call for call in CALLS if any(text in call for text in options.texts)):
        pairs = [
            [in_child(framework, call, options.dtype, backward) for framework in frameworks]
            for backward in (False, True)
        ]
        if options.all or any(ours > 2 * theirs for ours, theirs in pairs):
            cells = (f"{ours:6.0f} {theirs:7.0f} {ours / theirs:5.1f}" for ours, theirs in pairs)
            print(*cells, call, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
