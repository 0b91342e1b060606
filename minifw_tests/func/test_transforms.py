"""The transforms of `func`: each program is written once, and has to give what PyTorch gives."""

import itertools

import numpy as np
import pytest

import minifw as fw
from minifw.core.pytree import tree_flatten
from minifw.func.forward_ad import make_dual
from minifw.nn import Linear
from minifw.nn.utils.parametrizations import weight_norm

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def numbers(T, *shape, seed=0):
    return T.tensor(np.random.default_rng(seed).uniform(0.2, 1.2, shape))


@program
def trees_and_axes(T):
    x, y = numbers(T, 3, 4), numbers(T, 4, 3, seed=1)

    def f(given, scale, *, shift):
        return {"sum": given["a"] + given["b"][0] * scale + shift, "parts": (scale, given["a"][:2])}

    return [
        T.vmap(f, ({"a": 0, "b": [1]}, None), dims, chunk_size=chunk)(
            {"a": x, "b": [y]}, x[0], shift=2
        )
        for dims, chunk in [(0, None), (0, 2), ({"sum": 1, "parts": (None, 0)}, None)]
    ]


@program
def a_mask_that_the_examples_share(T):
    F, x = T.func, numbers(T, 4, 3)
    picked = F.vmap(F.grad(lambda a: a[x > 0.6].sin().sum()))(numbers(T, 2, 4, 3, 2))
    return picked, F.jacfwd(lambda a: a[a > 0.6] ** 2)(x)


@program
def jacobians_without_elements(T):
    F, x = T.func, numbers(T, 3)
    return F.jacrev(lambda a: a[a > 9])(x), F.jacfwd(T.sum)(x[:0]), F.jacfwd(T.sin)(x[:0])


@program
def inference_mode(T):
    F = T.func
    with T.inference_mode():
        x, w = numbers(T, 3), numbers(T, 3, 3)
        gradients = F.vmap(F.grad(lambda a: a.sin().sum()))(w)
        return gradients, F.jacrev(T.exp)(x), F.jacfwd(lambda a: (a @ w).softmax(0))(x)


@program
def only_what_is_on_the_tape_keeps_results_on_it(T):
    F, x = T.func, numbers(T, 3)
    gradient = F.grad(lambda a: a.sin().sum())
    results = [
        *F.jvp(gradient, (x,), (x,)),
        F.grad(lambda t: F.jvp(gradient, (x,), (t,))[1].sum())(x),
        F.jvp(gradient, (x,), (x.clone().requires_grad_(),))[1],
        gradient(x.clone().requires_grad_() * 2),  # its leaf is gone
    ]
    return T.tensor([y.requires_grad for y in results])


@program
def as_strided_of_a_slice(T):
    x = numbers(T, 4, 3)
    return T.func.jvp(lambda a: a.as_strided((2,), (2,)), (x[1],), (numbers(T, 3, seed=1),))


@program
def a_tangent_is_written_into_a_clone_of_examples_that_lie_last(T):
    def f(a, b):
        return a.index_copy(0, T.tensor([2, 0]), b)

    x, b = numbers(T, 3, 4), numbers(T, 2)
    return T.vmap(lambda a: T.func.jvp(lambda b: f(a, b), (b,), (b,)), 1)(x)


@program
def nested_maps(T):
    x, y = numbers(T, 3, 4), numbers(T, 5, 4, seed=1)
    distances = T.vmap(lambda a: T.vmap(lambda b: (a - b).norm() * a[0])(y))(x)
    return distances, T.vmap(T.vmap(T.dot, (None, 0)), (0, None))(x, y)


@program
def every_order_of_three_transforms(T):
    F, x = T.func, numbers(T, 3)
    transforms = [
        F.jacrev,
        F.jacfwd,
        lambda f: lambda x: F.vmap(f)(T.stack([x, 2 * x])),
        lambda f: F.grad(lambda x: f(x).sin().sum()),
        lambda f: lambda x: F.jvp(f, (x,), (x * x,))[1],
    ]

    def f(x):
        y = x.new_zeros(2)
        y[0] = (x.exp() @ x).sqrt()
        return y.add_(x[1:]).mul_(x[:2]).softmax(0)

    return [a(b(c(f)))(x) for a, b, c in list(itertools.product(transforms, repeat=3))[::3]]


@program
def levels_are_not_confused(T):
    F, one = T.func, T.ones(())
    forward = lambda f: lambda x: F.jvp(f, (x,), (one,))[1]  # noqa: E731
    return [
        outer(lambda x, inner=inner: x * inner(lambda y: x + x * y)(x))(2 * one)
        for outer, inner in itertools.product([F.grad, forward], repeat=2)
    ]


@program
def arguments_and_aux(T):
    F, x, y = T.func, numbers(T, 2), numbers(T, 2, 2, seed=1)

    def f(x, parts, power=1):
        total = (parts["w"] @ x).sum() ** power
        return total, {"half": total / 2}

    results = [
        transform(f, argnums=argnums, has_aux=True)(x, {"w": y, "unused": x})
        for transform in (F.grad, F.grad_and_value, F.jacrev, F.jacfwd)
        for argnums in (0, 1, (1, 0))
    ]
    results += [F.grad(f, has_aux=True)(x, {"w": y}, power=2)]
    results += [F.hessian(lambda x, y: (y @ x).prod(), (0, 1))(x, y)]
    results += [F.jacrev(lambda x: (x.sin(), [x.outer(x)]), chunk_size=2)(x)]
    return results, [leaf.requires_grad for leaf in tree_flatten(results)[0]]


@program
def products_with_vectors(T):
    F, x, y = T.func, numbers(T, 2), numbers(T, 2, seed=1)
    f = lambda x, y: {"a": x * y.sin(), "b": x.sum()}  # noqa: E731
    value, pull = F.vjp(f, x, y)
    again, push = F.linearize(f, x, y)
    pulled = [pull({"a": seed, "b": seed[0]}) for seed in (x, y)]
    return value, pulled, again, push(y, x), F.jvp(f, (x, y), (y, x))


@program
def the_ordinary_tape_goes_on_outside(T):
    F, x, w = T.func, numbers(T, 4, 3).requires_grad_(), numbers(T, 3, seed=1).requires_grad_()
    f = lambda x: (x * w).add_(1).mul_(x).tanh().sum()  # noqa: E731
    results = [
        F.vmap(f)(x),
        F.vmap(F.grad(f))(x),
        F.vmap(F.grad(f))(x.detach()),
        F.jvp(f, (x[0],), (x[1],))[1],
        F.jvp(F.grad(lambda x: x.sin().sum()), (x[0].detach(),), (w,))[1],
        F.jacfwd(f)(x[0]),
        F.hessian(f)(x[0]),
    ]
    with T.no_grad():
        quiet = [F.grad(f)(x[0]), F.vmap(F.grad(f))(x), F.jvp(f, (x[0],), (x[1],))[1]]
    grads = [T.autograd.grad(y.square().sum(), (x, w), materialize_grads=True) for y in results]
    return grads, quiet, [y.requires_grad for y in quiet]


@program
def what_stops_a_derivative(T):
    def f(x):
        with T.no_grad():
            quiet = x.exp()  # it has a tangent all the same
        return (x.detach()[1:] * x[1:]).sum() + (quiet * x).sum() + x.long().sum()

    x = numbers(T, 3)
    return T.func.grad(f)(x), T.func.jacfwd(f)(x), T.func.jvp(T.func.grad(f), (x,), (x,))


@program
def writes(T):
    def into_zeros(x):
        buffer = T.zeros(2, 3, dtype=x.dtype)
        earlier_view = buffer.T[1]
        buffer[0] = x.sin()
        buffer[1, [0, 1]] += x[1:]
        return earlier_view * 2, buffer

    def into_the_input(x):
        x[1:].mul_(x[0].clone())
        return x.square()

    x, rows = numbers(T, 3), numbers(T, 2, 3)
    T.vmap(into_the_input)(rows)
    index = T.tensor([2, 0])
    picked = T.vmap(lambda row, k: row[k] + T.zeros(3).double().scatter(0, k[None], row))(
        rows, index
    )
    return T.func.jvp(into_zeros, (x,), (x,)), rows, picked, T.func.jacrev(into_zeros)(x)


@program
def random_draws(T):
    x = T.ones(3, 4)
    draws = [lambda x: x + T.rand(4), T.rand_like, lambda x: x.clone().uniform_()]
    found = []
    for draw, randomness in itertools.product(draws, ["same", "different"]):
        T.manual_seed(0)
        found.append(T.vmap(draw, randomness=randomness)(x))
    return found


def convnet(T):
    nn = T.nn
    return nn.Sequential(
        *(nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.ConvTranspose2d(4, 4, 2, groups=2), nn.GroupNorm(2, 4), nn.AvgPool2d(2), nn.Flatten()),
        nn.Linear(4, 3),
    ).double()


@program
def per_sample_gradients(T):
    T.manual_seed(0)
    text = T.nn.Sequential(
        T.nn.Embedding(5, 4, padding_idx=0),
        T.nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True),
        T.nn.Flatten(),
    ).double()
    tokens, labels = T.tensor([[0, 1, 1], [4, 2, 3], [3, 3, 0]]), T.tensor([2, 0, 1])
    found = []
    for model, inputs in (convnet(T).eval(), numbers(T, 3, 2, 4, 4)), (text, tokens):

        def loss(weights, x, y, model=model):
            logits = T.func.functional_call(model, weights, x[None])
            return T.nn.functional.cross_entropy(logits, y[None])

        weights = {name: p.detach() for name, p in model.named_parameters()}
        found.append(T.vmap(T.func.grad(loss), (None, 0, 0))(weights, inputs, labels))
    return found


@program
def an_ensemble_in_training(T):
    T.manual_seed(0)
    models, x = [convnet(T) for _ in range(3)], numbers(T, 5, 2, 4, 4)
    parameters, buffers = T.func.stack_module_state(models)
    base = convnet(T).to("meta")
    outputs = T.vmap(lambda *state: T.func.functional_call(base, state, (x,)))(parameters, buffers)
    outputs.square().sum().backward()
    return outputs, buffers, {name: p.grad for name, p in parameters.items()}


@program
def tied_weights(T):
    T.manual_seed(0)
    model = T.nn.Sequential(T.nn.Linear(2, 2), T.nn.Linear(2, 2))
    model[1].weight, before = model[0].weight, model[0].weight
    call = lambda tie: T.func.functional_call(  # noqa: E731
        model, {"0.weight": T.eye(2)}, T.ones(2), tie_weights=tie
    )
    return call(True), call(False), model[1].weight is before


@program
def tangents_that_are_not_symmetric(T):
    a, linalg = numbers(T, 3, 3), T.linalg
    factors = [linalg.cholesky, lambda a: linalg.cholesky(a, upper=True)]
    factors += [lambda a, side=side: linalg.eigh(a, side)[1].square() for side in "LU"]
    return [T.func.jacfwd(f)(a @ a.T + T.eye(3)) for f in factors]


@program
def dual_tensors(T):
    ad, x, w = T.autograd.forward_ad, numbers(T, 3), numbers(T, 3, seed=1).requires_grad_()
    with ad.dual_level():
        y = (ad.make_dual(x, x.cos()) * w).exp().sum()
        primal, tangent = ad.unpack_dual(y)
        (grad,) = T.autograd.grad(y, w, retain_graph=True)
        found = [primal, tangent, ad.unpack_dual(grad).tangent, ad.unpack_dual(x).tangent is None]
        found.append(ad.unpack_dual(primal * 2).tangent is None)
    return found, ad.unpack_dual(y).tangent is None, T.autograd.grad(tangent, w)


@program
def batched_gradients(T):
    x, unused = numbers(T, 3).requires_grad_(), T.ones(1, requires_grad=True)
    seeds, functional = numbers(T, 4, 3), T.autograd.functional
    grads = T.autograd.grad(
        x.cumprod(0), (x, unused), seeds, allow_unused=True, is_grads_batched=True
    )
    f, pair = lambda a, b: (a * b.sum(), a.prod()), (x, seeds)
    return grads, [
        (
            *functional.jacobian(f, pair, vectorize=True, strategy=way)[0],
            *functional.hessian(lambda a, b: f(a, b)[0].prod(), pair, False, False, True, way)[1],
        )
        for way in ("reverse-mode", "forward-mode")
    ]


@program
def functions_with_rules(T):
    class Skewed(T.autograd.Function):
        """Its rules are not forward's derivative, so it shows which of them were used."""

        generate_vmap_rule = True

        @staticmethod
        def forward(x, w):
            return x.sin() * w, x.argmax()

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.mark_non_differentiable(output[1])
            ctx.save_for_backward(*inputs, output[0])
            ctx.save_for_forward(*inputs)

        @staticmethod
        def backward(ctx, grad, _):
            x, w, y = ctx.saved_tensors
            return grad * y * w, grad * x

        @staticmethod
        def jvp(ctx, dx, dw):
            return 3 * dx * ctx.saved_tensors[1] + dw, None

    class Scaled(T.autograd.Function):
        forward = staticmethod(lambda x, k: T.tensor(x.numpy() * k))
        setup_context = staticmethod(lambda ctx, inputs, output: setattr(ctx, "k", inputs[1]))
        backward = staticmethod(lambda ctx, grad: (Scaled.apply(grad, ctx.k), None))
        jvp = staticmethod(lambda ctx, dx, _: Scaled.apply(dx, ctx.k))
        vmap = staticmethod(lambda info, dims, x, k: (Scaled.apply(x, k), dims[0]))

    def vmap(f):  # PyTorch's fails on some of these, so its side loops
        return T.vmap(f) if T is fw else lambda rows: T.stack([f(row) for row in rows])

    F, found = T.func, []
    x, w = numbers(T, 4, 3).requires_grad_(), numbers(T, 3, seed=1).requires_grad_()
    for f in lambda x: Skewed.apply(x, w)[0].sum(), lambda x: (Scaled.apply(x * w, 2) * x).sum():
        first = T.autograd.grad(vmap(f)(x).square().sum(), (x, w), create_graph=True)
        found += [first, T.autograd.grad(first[0].sum(), (x, w)), vmap(F.grad(f))(x)]
        found += [F.jvp(vmap(f), (x,), (x,)), F.vjp(vmap(f), x)[1](x[:, 0])]
        found += [T.autograd.grad(vmap(vmap(f))(x.view(2, 2, 3)).sum(), (x, w))]
        found += [vmap(lambda t, f=f: F.jvp(f, (x[0],), (t,))[1])(x)]
    return found


def plain(tree):
    return [x.detach().cpu().numpy() if hasattr(x, "detach") else x for x in tree_flatten(tree)[0]]


def assert_same(got, expected):
    assert tree_flatten(got)[1] == tree_flatten(expected)[1]
    for ours, theirs in zip(plain(got), plain(expected), strict=True):
        if theirs is None:
            assert ours is None
        else:
            np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-7, strict=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PROGRAMS)
def test_it_agrees_with_pytorch(torch, name):
    assert_same(PROGRAMS[name](fw), PROGRAMS[name](torch))


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["nested_maps", "writes", "the_ordinary_tape_goes_on_outside"])
def test_a_gpu_agrees_with_the_cpu(name):
    with fw.device("cuda"):
        found = PROGRAMS[name](fw)
    assert_same(found, PROGRAMS[name](fw))


def write_shared(x):
    fw.zeros(3)[:] = x


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda x: x if x[0] > 0 else -x, "a branch on it"),
        (lambda x: x.sum().item(), "item"),
        (lambda x: x.numpy(), "differ among the examples"),
        (lambda x: x[x > 0], "size of its result from values"),
        (fw.unique, "size of its result from values"),
        (write_shared, "a tensor that they share"),
        (lambda x: fw.zeros(3).add_(x), "a tensor that they share"),
        (lambda x: fw.nn.BatchNorm1d(1)(x[:, None]), "running statistics"),
        (lambda x: fw.nn.functional.dropout(x), "randomness='different'"),
        (lambda x: fw.randn(1), "randomness='different'"),
        (lambda x: x.requires_grad_().sum().backward(), "use func.grad"),
        (lambda x: 1, "must return tensors"),
    ],
)
def test_what_cannot_be_batched_says_why(function, complaint):
    with pytest.raises((RuntimeError, ValueError), match=complaint):
        fw.vmap(function)(fw.ones(2, 3))


def test_a_tensor_that_escapes_cannot_be_used():
    kept = []
    fw.vmap(lambda x: kept.append(x) or x)(fw.ones(2, 3))
    assert repr(kept[0]).startswith("Batched(tensor([[1.")
    for use in fw.sin, fw.sum, fw.Tensor.tolist, lambda x: x @ x, lambda x: x[0]:
        with pytest.raises(RuntimeError, match="outside that vmap"):
            use(kept[0])


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda x: fw.vmap(fw.add)(x, x.T), r"same number .* \[2, 3\]"),
        (lambda x: fw.vmap(fw.add)(x, 1), "axis 0 of int"),
        (lambda x: fw.vmap(fw.sin, 2)(x), "axis 2 of a tensor"),
        (lambda x: fw.vmap(fw.sin, (0, 0))(x), "in_dims must be"),
        (lambda x: fw.vmap(fw.sin, out_dims=None)(x), "differs among the examples"),
        (lambda x: fw.func.grad(fw.sin)(x), "one real 0-d tensor"),
        (lambda x: fw.func.grad(fw.sum, 1)(x), "argnums=1"),
        (lambda x: fw.func.grad(fw.sum, has_aux=True)(x), r"\(output, aux\)"),
        (lambda x: fw.func.jvp(fw.sin, (x,), (x[0],)), "tangents must be nested"),
        (lambda x: fw.func.jvp(fw.ones_like, (x,), (x,), strict=True), "independent"),
        (lambda x: fw.func.jvp(lambda y: fw.full((1,), y.sum()), (x,), (x,)), "a gradient"),
        (lambda x: fw.func.vjp(fw.sin, x)[1]((x,)), "cotangents must be nested"),
        (lambda x: make_dual(x, x), "dual_level"),
        (lambda x: fw.func.functional_call(fw.nn.PReLU(), {}, x, strict=True), "weight"),
        (lambda x: fw.func.functional_call(fw.nn.PReLU(), [x], x), "needs dicts"),
        (lambda x: fw.func.functional_call(weight_norm(Linear(3, 2)), {"weight": x}), "computed"),
        (lambda x: fw.func.stack_module_state([Linear(1, 1, False), Linear(1, 1)]), "same names"),
        (lambda x: fw.func.jvp(lambda y: y.as_strided([2], [3]), (x[:, :2],), (x[:, :2],)), "gaps"),
        (lambda x: fw.func.jvp(fw.vmap(lambda y: make_dual(y, y)), (x,), (x,)), "within the vmap"),
        (lambda x: fw.func.jvp(lambda y: make_dual(y, y, level=1), (x,), (x,)), "not open"),
    ],
)
def test_bad_arguments_are_named(call, complaint):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=complaint):
        call(fw.ones(2, 3))


def test_dropout_and_other_draws_follow_the_choice_of_randomness():
    shared, generator = fw.ones(200), fw.Generator()
    draws = [
        lambda x: fw.nn.functional.dropout(x),
        lambda x: fw.nn.functional.dropout(shared),
        lambda x: fw.poisson(5 * x),
        lambda x: fw.randperm(200),
        lambda x: fw.rand(200, generator=generator),
        lambda x: fw.multinomial(x, 200, True),
    ]
    for draw, chunk in itertools.product(draws, [None, 1]):
        for randomness in "same", "different":
            first, second = fw.vmap(draw, 0, 0, randomness, chunk_size=chunk)(fw.ones(2, 200))
            assert first.equal(second) == (randomness == "same")


def test_a_function_without_a_jvp_is_differentiated_through_its_backward():
    class Halved(fw.autograd.Function):
        forward = staticmethod(lambda ctx, x: x.round())
        backward = staticmethod(lambda ctx, grad: grad / 2)

    class Opaque(Halved):
        backward = staticmethod(lambda ctx, grad: fw.tensor(grad.detach().numpy()))

    class PartlyOpaque(fw.autograd.Function):
        forward = staticmethod(lambda x: x.sin())
        setup_context = staticmethod(lambda ctx, inputs, _: ctx.save_for_backward(*inputs))
        backward = staticmethod(lambda ctx, grad: grad.detach() * ctx.saved_tensors[0].cos())

    x = fw.ones(2)
    assert fw.func.jacfwd(Halved.apply)(x).equal(fw.eye(2) / 2)
    for function in Opaque, PartlyOpaque:
        with pytest.raises(NotImplementedError, match="Opaque: forward mode needs its jvp"):
            fw.func.jvp(function.apply, (x,), (x,))


class Product(fw.autograd.Function):
    """It leaves broadcasting to the engine, and has a result without a derivative."""

    forward = staticmethod(lambda a, b: (a * b, a + b))

    @staticmethod
    def setup_context(ctx, inputs, outputs):
        ctx.mark_non_differentiable(outputs[1])
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def backward(ctx, grad, _):
        pairs = zip(ctx.needs_input_grad, ctx.saved_tensors[::-1], strict=True)
        return tuple(grad * other if needed else None for needed, other in pairs)


class WithJvp(Product):
    @staticmethod
    def jvp(ctx, da, db):
        return da * ctx.saved_tensors[1] + db * ctx.saved_tensors[0], None


class WithVmap(WithJvp):
    @staticmethod
    def vmap(info, in_dims, *inputs):
        rank = max(x.ndim - (dim is not None) for x, dim in zip(inputs, in_dims, strict=True))
        inputs = [x[None] if dim is None else x for x, dim in zip(inputs, in_dims, strict=True)]
        return WithVmap.apply(*(x[:, *[None] * (rank + 1 - x.ndim)] for x in inputs)), 0


@pytest.mark.parametrize("function", [Product, WithJvp, WithVmap])
def test_a_function_nests_as_the_ops_that_it_stands_for(function):
    F, x, y = fw.func, numbers(fw, 2), numbers(fw, 2, 2, seed=1)
    transforms = [
        F.jacrev,
        F.jacfwd,
        lambda f: lambda a, b: F.vmap(f, (0, None))(fw.stack([a, a * a]), b),
        lambda f: lambda a, b: F.vmap(f, (None, 0))(a, fw.stack([b, b * b])),
    ]
    for first, second, third in itertools.product(transforms, repeat=3):
        ours, plain = (
            first(second(third(lambda a, b, f=f: fw.mul(*f(a.sin(), b)))))(x, y).detach()
            for f in (function.apply, lambda a, b: (a * b, (a + b).detach()))
        )
        assert_same(ours, plain)


def test_autograd_functional_works_in_inference_mode_and_within_forward_mode():
    x, jacobian = numbers(fw, 3), fw.autograd.functional.jacobian
    with fw.inference_mode():
        assert_same(jacobian(fw.sin, x * 1), x.cos().diag())
    _, tangent = fw.func.jvp(lambda a: jacobian(fw.sin, a, create_graph=True), (x,), (x,))
    assert_same(tangent.detach(), (-x * x.sin()).diag())


def test_a_write_through_a_complex_view_is_differentiated_for_each_example():
    def f(a):
        fw.view_as_complex((squares := a * a)[:2]).mul_(1j)
        return squares

    x, jacobian = numbers(fw, 2, 4), fw.func.jacrev(f)
    assert_same(fw.vmap(jacobian)(x), fw.stack([jacobian(a) for a in x]))


def test_a_second_derivative_through_a_rule_that_has_none_raises():
    class Cube(fw.autograd.Function):
        generate_vmap_rule = True
        forward = staticmethod(lambda x: x**3)
        setup_context = staticmethod(lambda ctx, inputs, output: ctx.save_for_backward(*inputs))

        @staticmethod
        @fw.autograd.function.once_differentiable
        def backward(ctx, grad):
            return 3 * grad * ctx.saved_tensors[0] ** 2

    with pytest.raises(RuntimeError, match="once_differentiable"):
        fw.func.hessian(lambda x: Cube.apply(x).sum())(fw.ones(2))


def test_a_tangent_does_not_vanish_into_numpy_or_pass_into_a_parameter():
    x = fw.ones(2)
    with pytest.raises(RuntimeError, match="has a tangent"):
        fw.func.jvp(lambda x: fw.from_numpy(x.numpy()), (x,), (x,))
    assert not fw.func.jvp(lambda x: fw.nn.Parameter(x) * 2, (x,), (x,))[1].any()
