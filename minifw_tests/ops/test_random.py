"""Each sampler draws PyTorch's numbers, and leaves the stream where PyTorch leaves it."""

import itertools

import pytest

import minifw
from minifw_tests.comparing import DTYPES, FLOATS, assert_agree, assert_same

# Logarithms and sines differ in their last bits between libraries, and that can move a rounding.
ROUNDING = {"float64": 1e-14, "float32": 2e-6, "float16": 2**-10, "bfloat16": 2**-7}

LAYOUTS = [
    lambda fw, n, dtype: fw.empty(n, dtype=dtype),
    lambda fw, n, dtype: fw.empty(2 * n, dtype=dtype)[::2],
    lambda fw, n, dtype: fw.empty(n, 3, dtype=dtype).T,
]


def one_after_another(name, fill):
    def program(fw):
        shapes = itertools.product(LAYOUTS, [0, 1, 5, 16, 37, 700])
        drawn = [fill(layout(fw, n, getattr(fw, name))) for layout, n in shapes]
        return drawn, fw.randint(1000, (4,))

    return program


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize(
    ("fill", "exact"),
    [
        (lambda t: t.uniform_(), True),
        (lambda t: t.uniform_(-0.3, 2.1), False),
        (lambda t: t.normal_(), False),
        (lambda t: t.normal_(1, 2), False),
        (lambda t: t.exponential_(2), False),
        (lambda t: t.bernoulli_(t.new_full(t.shape, 0.4)), True),
    ],
)
def test_real_samplers(torch, name, fill, exact):
    assert_agree(torch, one_after_another(name, fill), 0 if exact else ROUNDING[name])


@pytest.mark.parametrize("name", DTYPES)
@pytest.mark.parametrize(
    "fill",
    [
        lambda t: t.bernoulli_(0.3),
        lambda t: t.random_(),
        lambda t: t.random_(2),
        lambda t: t.random_(1, None),
    ],
)
def test_whole_samplers(torch, name, fill):
    assert_agree(torch, one_after_another(name, fill))


def test_functions_that_make_tensors(torch):
    def program(fw):
        chances = fw.rand(5, 7).T
        return [
            *(fw.randperm(n) for n in (0, 1, 2, 100)),
            *(fw.randint(-3, high, (5,)) for high in (4, 2**28 - 4, 2**28, 2**40)),
            fw.empty(3, dtype=fw.int64).random_(-(2**63), None),
            fw.rand_like(chances),
            fw.randn_like(chances),
            fw.bernoulli(chances),
            fw.randn(()),
            fw.randn(3, generator=fw.Generator()),
            fw.rand(3, generator=fw.Generator().manual_seed(-5)),
            fw.randn(2, 20),
        ]

    assert_agree(torch, program, ROUNDING["float32"])


@pytest.mark.parametrize(
    ("draw", "values"),
    [
        (lambda: minifw.rand(3), [0.4963, 0.7682, 0.0885]),
        (lambda: minifw.randn(3), [1.5410, -0.2934, -2.1788]),
        (lambda: minifw.randn(16)[:3], [-1.1258, -1.1524, -0.2506]),
        (lambda: minifw.randint(10, (5,)), [4, 9, 3, 0, 3]),
        (lambda: minifw.randperm(5), [4, 0, 1, 3, 2]),
    ],
)
def test_the_first_numbers_from_seed_0(draw, values):
    assert_same(draw(), minifw.tensor(values), 5e-5)


@pytest.mark.parametrize(
    ("draw", "error"),
    [
        (lambda: minifw.rand(2, dtype=minifw.int64), RuntimeError),
        (lambda: minifw.rand(2, generator=3), TypeError),
        (lambda: minifw.empty(2).uniform_(1, 0), RuntimeError),
        (lambda: minifw.empty(2).half().uniform_(0, 1e6), RuntimeError),
        (lambda: minifw.empty(2).normal_(0, -1), RuntimeError),
        (lambda: minifw.bernoulli(minifw.tensor([1.5])), RuntimeError),
        (lambda: minifw.randint(5, 5, (2,)), RuntimeError),
        (lambda: minifw.randint(1.5, 5, (2,)), TypeError),
        (lambda: minifw.randint(size=(2,)), TypeError),
        (lambda: minifw.randperm(300, dtype=minifw.uint8), RuntimeError),
    ],
)
def test_bad_arguments(draw, error):
    with pytest.raises(error):
        draw()


@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize("name", ["float64", "float32"])
def test_multinomial(torch, name, replacement):
    def program(fw):
        weights = fw.rand(4, 30, dtype=getattr(fw, name))
        weights[:, ::3] = 0
        cases = itertools.product([weights, weights[0], weights.T[1::3]], [1, 4])
        return [fw.multinomial(w, count, replacement) for w, count in cases], fw.rand(2)

    assert_agree(torch, program)


def test_normal_and_randint_like(torch):
    def program(fw):
        mean, std = fw.rand(3, 7, requires_grad=True), fw.rand(7)
        drawn = [fw.normal(mean, std), fw.normal(mean.T, 2.0), fw.normal(1.0, std)]
        drawn += [fw.normal(1.0, 3.0, (20,)), fw.randint_like(std, 9), fw.randint_like(mean, -4, 4)]
        return drawn, fw.autograd.grad(drawn[0].sum(), mean)

    assert_agree(torch, program, ROUNDING["float32"])
