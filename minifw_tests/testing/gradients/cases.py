"""Wrong backward rules, and correct functions that are awkward to check.

Each case takes a framework, minifw or PyTorch, and returns a function and its inputs.
"""

import itertools

import numpy as np

WRONG, AWKWARD = {}, {}


def draw(fw, *shape, low=-2.0, high=2.0, dtype="float64", seed=0):
    values = np.random.default_rng(seed).uniform(low, high, shape)
    return fw.tensor(values).to(getattr(fw, dtype)).requires_grad_()


def given(fw, *values, dtype="float64"):
    return fw.tensor(values, dtype=getattr(fw, dtype), requires_grad=True)


def custom(fw, forward, backward, name="Planted"):
    """A Function. `backward` gets the upstream gradients and then the inputs."""

    def run_forward(ctx, *inputs):
        ctx.save_for_backward(*inputs)
        return forward(*inputs)

    def run_backward(ctx, *grads):
        return backward(*grads, *ctx.saved_tensors)

    members = {"forward": staticmethod(run_forward), "backward": staticmethod(run_backward)}
    return type(name, (fw.autograd.Function,), members).apply


def wrong(name, forward, backward, inputs=lambda fw: [draw(fw, 3, 4)]):
    WRONG[name] = lambda fw: (custom(fw, forward, backward), inputs(fw))


def sine(x):
    return x.sin()


def times_at(grad, index, factor):
    result = grad.clone()
    result[index] *= factor
    return result


def drifting(grad, x, calls=itertools.count()):  # noqa: B008
    return grad * x.cos() * (1 + 1e-8 * next(calls))


def scribbling(grad, x):
    result = grad * x.cos()
    x.data.add_(1e-9)
    return result


def spoiled_in_half(grad, x):
    return grad * x.cos() * (1.25 if x.element_size() == 2 else 1)


def unbiased_layer_norm(fw):
    """Its rule divides by n - 1 where it should by n."""

    def forward(x):
        return fw.nn.functional.layer_norm(x, x.shape[-1:])

    def backward(g, x):
        y, spread = forward(x), (x.var(-1, correction=0, keepdim=True) + 1e-5).sqrt()
        along = (g * y).sum(-1, keepdim=True) / (x.shape[-1] - 1)
        return (g - g.mean(-1, keepdim=True) - y * along) / spread

    return custom(fw, forward, backward)


# fmt: off
wrong("off by 0.01%", sine, lambda g, x: g * x.cos() * 1.0001)
wrong("off by 0.01% in float32", sine, lambda g, x: g * x.cos() * 1.0001,
      lambda fw: [draw(fw, 3, 4, dtype="float32")])
wrong("off by 1% in bfloat16", sine, lambda g, x: g * x.cos() * 1.01,
      lambda fw: [draw(fw, 3, 4, dtype="bfloat16")])
wrong("off in float16 only", sine, spoiled_in_half, lambda fw: [draw(fw, 3, 4, dtype="float16")])
wrong("a missing factor", lambda x: x * x, lambda g, x: g * x)
wrong("a flipped sign", lambda x: x.cos(), lambda g, x: g * x.sin())
wrong("a tiny gradient, doubled", lambda x: 1e-9 * x.sin(), lambda g, x: 2e-9 * g * x.cos())
wrong("a tiny gradient beside a large value", lambda x: 1 + 1e-9 * x, lambda g, x: g * 0)
wrong("wrong at tiny inputs", lambda x: x**3, lambda g, x: g * 2 * x * x,
      lambda fw: [given(fw, 1e-6, 3e-7)])
wrong("wrong at huge inputs", lambda x: x.log(), lambda g, x: g / (2 * x),
      lambda fw: [given(fw, 1e9, 3e12)])
wrong("a small element among large ones", lambda x: x.exp(),
      lambda g, x: times_at(g * x.exp(), 0, 1.5), lambda fw: [given(fw, -14.0, 0.0, 9.0)])
wrong("one element of 3000, by 0.01%", sine, lambda g, x: times_at(g * x.cos(), 1234, 1.0001),
      lambda fw: [draw(fw, 3000, low=-1, high=1)])
wrong("one element of 3000, under a sum", lambda x: x.sin().sum(),
      lambda g, x: times_at(g * x.cos(), 77, 1.01), lambda fw: [draw(fw, 3000, low=-1, high=1)])
wrong("the upstream gradient squared", sine, lambda g, x: g * g * x.cos())
wrong("the upstream gradient's size", sine, lambda g, x: g.abs() * x.cos())
wrong("the upstream gradient clipped", sine, lambda g, x: g.clamp(-5, 5) * x.cos())
wrong("the upstream gradient unused", lambda x: x.sin().sum(), lambda g, x: x.cos())
wrong("the upstream gradient averaged", sine, lambda g, x: g.mean() * x.cos())
wrong("small upstream gradients dropped", sine, lambda g, x: g * (g.abs() > 1e-3) * x.cos())
wrong("NaN", lambda x: x * 2, lambda g, x: g * 2 * (x - x) / (x - x))
wrong("a shape that does not fit", sine, lambda g, x: (g * x.cos()).T)
wrong("an extra axis", sine, lambda g, x: (g * x.cos())[None])
wrong("another dtype", lambda x: x * 2, lambda g, x: (g * 2).float())
wrong("no gradient", sine, lambda g, x: None)
wrong("it changes its input", sine, scribbling)
wrong("it changes its upstream gradient", lambda x: x * 2, lambda g, x: g.mul_(2))
wrong("another answer each time", sine, drifting)
wrong("not transposed back", lambda x: x.T * 2, lambda g, x: g * 2, lambda fw: [draw(fw, 3, 3)])
wrong("a running sum not reversed", lambda x: x.cumsum(0), lambda g, x: g.cumsum(0))
wrong("softmax without its cross terms", lambda x: x.softmax(1),
      lambda g, x: g * x.softmax(1) * (1 - x.softmax(1)))
wrong("two gradients swapped", lambda x, y: x * y, lambda g, x, y: (g * x, g * y),
      lambda fw: [draw(fw, 4), draw(fw, 4, seed=1)])
wrong("the second output forgotten", lambda x: (x * 2, x * 3), lambda g, h, x: g * 2)
wrong("both tied maxima get everything", lambda x: x.max(), lambda g, x: g * (x == x.max()),
      lambda fw: [given(fw, 1.0, 1.0)])
wrong("nearly tied maxima get everything", lambda x: x.max(),
      lambda g, x: g * (x > x.max() - 1e-6), lambda fw: [given(fw, 1.0, 1.0, 0.0)])
wrong("neither tied maximum gets anything", lambda x, y: x.maximum(y),
      lambda g, x, y: (g * (x > y), g * (y > x)),
      lambda fw: [given(fw, 1.0, 3.0), given(fw, 1.0, 2.0)])
wrong("a tied median gets nothing", lambda x: x.sort()[0][1],
      lambda g, x: g * (((x > x[:, None]).sum(0) == 1) & ((x < x[:, None]).sum(0) == 1)),
      lambda fw: [given(fw, 2.0, 2.0, 2.0)])
wrong("too steep at a kink", lambda x: x.relu(), lambda g, x: g * ((x > 0) + 1.2 * (x == 0)),
      lambda fw: [given(fw, -1.0, 0.0, 2.0)])
wrong("one side of a kink ignored", lambda x: x.abs(), lambda g, x: g * 1,
      lambda fw: [given(fw, 0.0, 2.0)])
wrong("one kink of 1000 too steep", lambda x: x.relu(),
      lambda g, x: g * ((x > 0) + times_at(0.5 * (x == 0), 600, 3)),
      lambda fw: [given(fw, *[0.0] * 1000)])
wrong("NaN for an upstream gradient of zero", sine, lambda g, x: g * g / g * x.cos())
wrong("rounded to float16 on the way", sine, lambda g, x: (g * x.cos()).half().double())
WRONG["a detached factor"] = lambda fw: (lambda x: x * x.detach(), [draw(fw, 4)])
# fmt: on


def awkward(name, function, inputs):
    AWKWARD[name] = lambda fw: (lambda *xs: function(fw, *xs), inputs(fw))


def network(dtype, *layers):
    def case(fw):
        fw.manual_seed(0)
        nn = fw.nn
        middle = [getattr(nn, name)(*args) for name, *args in layers]
        model = nn.Sequential(nn.Linear(5, 32), *middle, nn.Linear(32, 3)).to(getattr(fw, dtype))
        return lambda x: model(x), [draw(fw, 6, 5, dtype=dtype)]

    return case


def conv_net(dtype):
    """The gradient of a bias before a batch norm is zero, so all that arrives is rounding."""

    def case(fw):
        fw.manual_seed(0)
        nn = fw.nn
        features = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
        model = nn.Sequential(*features, nn.Linear(16, 3)).to(getattr(fw, dtype))
        return lambda x, *_: model(x), [draw(fw, 2, 1, 6, 6, dtype=dtype), *model.parameters()]

    return case


def relu_giving(fw, x, at_zero):
    return custom(fw, lambda x: x.relu(), lambda g, x: g * ((x > 0) + at_zero * (x == 0)))(x)


def through_numpy(fw, x):
    def forward(x):
        return fw.from_numpy(np.exp(x.detach().numpy().astype(np.float32))).double()

    return custom(fw, forward, lambda g, x: g * x.exp())(x)


# fmt: off
for low in ("float32", "float16", "bfloat16"):
    awkward(f"{low} inputs", lambda fw, x: (x * x).tanh().softmax(1),
            lambda fw, low=low: [draw(fw, 3, 4, dtype=low)])
    AWKWARD[f"a captured {low} network"] = network(low, ["ReLU"], ["Linear", 32, 32], ["GELU"])
    AWKWARD[f"a {low} ConvNet and its weights"] = conv_net(low)
AWKWARD["batch norm and dropout in training"] = network("float32", ["BatchNorm1d", 32], ["Dropout"])
awkward("an inner cast", lambda fw, x: x.float().exp().half().double(), lambda fw: [draw(fw, 5)])
awkward("saturation in bfloat16", lambda fw, x: x.tanh(),
        lambda fw: [given(fw, 3.0, 5.0, -4.0, dtype="bfloat16")])
awkward("float32 inside a Function", through_numpy, lambda fw: [draw(fw, 5)])
awkward("huge inputs", lambda fw, x: x * x, lambda fw: [given(fw, 1e12, -3e20, 1e150)])
awkward("a sine far out", lambda fw, x: x.sin(), lambda fw: [given(fw, 1e8, -3e7)])
awkward("tiny inputs", lambda fw, x: 1 / x, lambda fw: [given(fw, 1e-12, -3e-20, 1e-100)])
awkward("tiny inputs that vanish", lambda fw, x: x.exp() - 1, lambda fw: [given(fw, 1e-30, -1e-13)])
awkward("a large offset", lambda fw, x: (x + 1e9) - 1e9, lambda fw: [draw(fw, 5)])
awkward("a large constant", lambda fw, x: 1e11 + x, lambda fw: [draw(fw, 5)])
awkward("log near zero", lambda fw, x: x.log(), lambda fw: [given(fw, 1e-7, 1.0)])
awkward("sqrt near zero", lambda fw, x: x.sqrt(), lambda fw: [given(fw, 1e-10, 4.0)])
awkward("acos near one", lambda fw, x: x.acos(), lambda fw: [given(fw, 1 - 1e-7, 0.3)])
awkward("the very edge of a domain", lambda fw, x: x**2.5 + x, lambda fw: [given(fw, 0.0, 1.0)])
awkward("a fast sine", lambda fw, x: (1e6 * x).sin(), lambda fw: [draw(fw, 5)])
awkward("a steep step", lambda fw, x: (1e7 * (x - 1)).tanh(), lambda fw: [given(fw, 1.0, 1 + 1e-7)])
awkward("deep saturation", lambda fw, x: x.sigmoid(),
        lambda fw: [given(fw, -60.0, 20.0, 45.0, 800.0)])
awkward("a gradient that cancels", lambda fw, x: x.softmax(0).sum(), lambda fw: [draw(fw, 5)])
awkward("masked outputs", lambda fw, x: x.masked_fill(x < 0, -np.inf).log_softmax(0),
        lambda fw: [given(fw, 1.0, -1.0, 2.0)])
awkward("dropout", lambda fw, x: fw.nn.functional.dropout(x), lambda fw: [draw(fw, 4, 5)])
awkward("added noise", lambda fw, x: (x + fw.randn_like(x)) ** 2,
        lambda fw: [draw(fw, 20, dtype="float32")])
awkward("a kink close by", lambda fw, x: (x - 1).abs(), lambda fw: [given(fw, 1 + 1e-7, 1 - 1e-8)])
for slope in (0.0, 0.3, 1.0):
    awkward(f"relu giving {slope} at zero", lambda fw, x, slope=slope: relu_giving(fw, x, slope),
            lambda fw: [given(fw, -1.0, 0.0, 0.0, 2.0)])
awkward("a tied maximum", lambda fw, x: x.max(), lambda fw: [given(fw, 1.0, 1.0, 1.0, 0.0)])
awkward("a tied maximum, to the first", lambda fw, x: x.max(0)[0], lambda fw: [given(fw, 1.0, 1.0)])
awkward("a maximum of 120 ties", lambda fw, x: x.max(), lambda fw: [given(fw, *[1.0] * 120)])
awkward("a tied median", lambda fw, x: x.sort()[0][1], lambda fw: [given(fw, 2.0, 2.0, 2.0)])
awkward("a norm at zero", lambda fw, x: x.norm(), lambda fw: [given(fw, 0.0, 0.0, 0.0)])
awkward("on a clamp's bounds", lambda fw, x: x.clamp(0, 1), lambda fw: [given(fw, 0.0, 0.5, 1.0)])
awkward("pooling a flat image", lambda fw, x: fw.nn.functional.max_pool2d(x.view(1, 6, 6), 3, 1),
        lambda fw: [given(fw, *[1.0] * 36)])
awkward("1000 kinks under a sum", lambda fw, x: (x.abs() * fw.linspace(-1, 1, 1000)).sum(),
        lambda fw: [given(fw, *[0.0] * 1000)])
awkward("rows of ties", lambda fw, x: x.view(50, 4).amax(1),
        lambda fw: [draw(fw, 200).detach().round().requires_grad_()])
# fmt: on
