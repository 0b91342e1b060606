"""Subclasses of Tensor, `__torch_function__`, and its modes."""

import copy
import pickle

import pytest

import minifw as fw


class Tagged(fw.Tensor):
    pass


def kinds(T):
    class A(T.Tensor): ...

    class B(A): ...

    class Double(T.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        backward = staticmethod(lambda ctx, grad: 2 * grad)

    plain, weight = T.ones(2, 2), T.nn.Parameter(T.ones(2, 2))
    a, b = plain.as_subclass(A), B([[1.0, 2], [3, 4]])
    results = [
        *(a + 1, 1 - a, plain * a, weight + a, a + b, plain @ a, -a, a == plain, a[0], a.T, a.data),
        *(
            plain[a.long()],
            T.cat([plain, a]),
            a.max(0).values,
            a.unbind()[0],
            T.add(plain, other=a),
        ),
        *(T.nn.Linear(2, 2)(a), a.clone(), a.to(T.float64), a.detach(), T.zeros_like(a), a.add_(0)),
        *(next(iter(a)), a.as_subclass(T.Tensor) + 1, weight * 2, a.shape),
        *(Double.apply(weight + a), T.nn.Parameter(a), T.Tensor._make_subclass(A, plain, True)),
    ]
    flags = isinstance(T.nn.Parameter(a), T.nn.Parameter), isinstance(a, T.nn.Parameter)
    return [type(result).__name__ for result in results], flags, repr(b), repr(b.sum().long())


def logged(T):
    calls = []

    class Logging(T.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            calls.append((func.__name__, len(types), len(args), sorted(kwargs or ())))
            return super().__torch_function__(func, types, args, kwargs)

    x = T.ones(2).as_subclass(Logging)
    x[0] = (2 * x + x).sum(dim=0)
    T.nn.functional.softmax(x, 0), x.shape, x.size(), x[1].item(), T.stack([x, x]), len(x)
    return [(name, types) for name, types, *_ in calls], calls[2]


def duck_typed(T):
    class Diagonal:
        def __init__(self, value):
            self.value = value

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            if func is T.sin:
                return NotImplemented
            dense = lambda x: x.value * T.eye(2) if isinstance(x, cls) else x  # noqa: E731
            args = [list(map(dense, x)) if isinstance(x, list) else dense(x) for x in args]
            return func(*args, **(kwargs or {}))

    x, d = T.ones(2, 2), Diagonal(3)
    with pytest.raises(TypeError, match=r"'torch.sin'.*NotImplemented"):
        T.sin(d)
    return [y.tolist() for y in (x + d, x @ d, T.mean(d), T.cat([x, d]), T.mul(x, d))]


def under_modes(T):
    seen = []

    class Mode(T.overrides.TorchFunctionMode):
        def __init__(self, name):
            super().__init__()
            self.name = name

        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append((self.name, func.__name__))
            return (T.zeros if func is T.ones else func)(*args, **(kwargs or {}))

    with Mode("outer"), Mode("inner"):
        result = T.ones(2).exp() + 1
    return seen, result.tolist()


def backward_under_a_mode(T):
    class Rounding(T.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            return result.round() if func.__name__ in ("add", "mul") else result

    x = T.full((2, 2), 0.125).t().requires_grad_()
    y = (x * x).sum()
    with Rounding():
        grads = [T.autograd.grad(y, x, None, True, records)[0] for records in (False, True)]
    return [grad.tolist() for grad in grads]


def gradients(T):
    class A(T.Tensor): ...

    leaf, own = T.ones(2, requires_grad=True), A([1.0, 2.0]).requires_grad_()
    (leaf.as_subclass(A) * own).sum().backward()
    T.optim.SGD([own], 0.5).step()
    return leaf.grad.tolist(), own.tolist(), type(own.grad).__name__


@pytest.mark.parametrize(
    "program", [kinds, logged, duck_typed, under_modes, backward_under_a_mode, gradients]
)
def test_overrides_are_called_as_in_pytorch(torch, program):
    assert program(fw) == program(torch)


def test_a_subclass_keeps_its_class_and_attributes_when_it_is_stored():
    tagged = fw.ones(2).as_subclass(Tagged)
    tagged.unit = "m"
    back = pickle.loads(pickle.dumps(tagged))
    assert (type(back), back.unit, type(back + 1)) == (Tagged, "m", Tagged)
    assert (type(twin := copy.deepcopy(tagged)), twin.unit) == (Tagged, "m")


def test_a_parameter_of_a_subclass_is_registered_and_trained():
    layer = fw.nn.Linear(2, 1)
    layer.weight = fw.nn.Parameter(fw.ones(1, 2).as_subclass(Tagged))
    (output := layer(fw.ones(2))).backward()
    assert (type(output), next(layer.parameters()).grad.tolist()) == (Tagged, [[1, 1]])


def test_unrelated_subclasses_do_not_mix():
    class Other(fw.Tensor): ...

    with pytest.raises(TypeError, match="Tagged and of Other"):
        Tagged([1.0]) + Other([1.0])


def test_an_override_that_nothing_would_call_is_refused():
    class Dispatching(fw.Tensor):
        __torch_dispatch__ = classmethod(lambda *args: None)

    with pytest.raises(NotImplementedError, match="__torch_dispatch__"):
        Dispatching([1.0])
