"""Transforms, constraints, and the registries that lead from the ones to the others."""

import math

import pytest

import minifw
from minifw import distributions as d
from minifw_tests.comparing import assert_agree
from minifw_tests.distributions.table import if_defined

# Each takes a tensor [2, 3, 3] of positive numbers. The parameter is a vector of three.
TRANSFORMS = {
    **{
        name: lambda d, v, name=name: getattr(d, f"{name}Transform")()
        for name in (
            *("Abs", "CorrCholesky", "Exp", "LowerCholesky", "PositiveDefinite", "Sigmoid"),
            *("Softmax", "Softplus", "StickBreaking", "Tanh"),
        )
    },
    "affine": lambda d, v: d.AffineTransform(1, -2),
    "affine vector": lambda d, v: d.AffineTransform(v, -v, event_dim=1),
    "cat": lambda d, v: d.CatTransform([d.ExpTransform(), d.TanhTransform()], -1, [1, 2]),
    "cat of vectors": lambda d, v: d.CatTransform([d.AffineTransform(0, v, 1), d.ExpTransform()]),
    "cdf": lambda d, v: d.CumulativeDistributionTransform(d.Normal(v, v)),
    "compose": lambda d, v: d.ComposeTransform(
        [d.AffineTransform(v, v), d.StickBreakingTransform(), d.ExpTransform().inv]
    ),
    "identity": lambda d, v: d.identity_transform,
    "independent": lambda d, v: d.IndependentTransform(d.TanhTransform(), 2),
    "inverse": lambda d, v: d.SoftplusTransform().inv,
    "power": lambda d, v: d.PowerTransform(-v),
    "reshape": lambda d, v: d.ReshapeTransform((3, 3), (9,)),
    "stack": lambda d, v: d.StackTransform([d.ExpTransform(), d.AffineTransform(v, 2)]),
}
every_transform = pytest.mark.parametrize("name", TRANSFORMS)


def transform_and_input(fw, name):
    x, v = (fw.rand(shape, dtype=fw.float64) + 0.2 for shape in [(2, 3, 3), (3,)])
    return TRANSFORMS[name](fw.distributions, v), x


@every_transform
def test_a_transform_matches_pytorch(torch, name):
    def program(fw):
        t, x = transform_and_input(fw, name)
        y = t(x.requires_grad_())
        sides = [(type(c).__name__, c.event_dim) for c in (t.domain, t.codomain)]
        return [
            [repr(t), repr(t.inv), t.bijective, if_defined(getattr, t, "sign"), sides],
            [tuple(t.forward_shape(x.shape)), tuple(t.inverse_shape(y.shape))],
            [y, t.inv(y), fw.autograd.grad((y * y).sum(), x)],
            if_defined(t.log_abs_det_jacobian, x, y),
            if_defined(t.inv.log_abs_det_jacobian, y, x),
        ]

    assert_agree(torch, program, 1e-7)  # PyTorch's stick breaking has constants in float32


@every_transform
def test_inverse_cache_and_jacobian(name):
    t, x = transform_and_input(minifw, name)
    cached = t.with_cache()
    assert cached.inv(cached(x)) is x
    assert t.inv.inv == t != d.AffineTransform(5, 5)
    if t.bijective:
        assert t.inv(y := t(x)).allclose(x)
        # The outputs that are free, of those that are bound to a sum or a shape.
        free = {"CorrCholesky": lambda y: d.utils.tril_matrix_to_vec(y, -1)}.get(
            name, lambda y: y[..., :3] if y.shape[-1] == 4 else y
        )
        jacobian = minifw.autograd.functional.jacobian(lambda x: free(t(x)), x).reshape(18, 18)
        if name != "compose":  # its last part also stretches the element that is not free
            assert t.log_abs_det_jacobian(x, y).sum().allclose(jacobian.slogdet()[1])


CONSTRAINTS = [
    *"""real real_vector positive nonnegative unit_interval simplex boolean one_hot square symmetric
    nonnegative_integer positive_integer lower_triangular lower_cholesky corr_cholesky
    positive_definite positive_semidefinite""".split(),  # noqa: SIM905
    *("greater_than(1)", "greater_than_eq(1)", "less_than(1)", "interval(-1, 1)"),
    *("half_open_interval(0, 1)", "integer_interval(1, 2)", "independent(positive, 2)"),
    *("cat([positive, real], -1, [2, 1])", "stack([positive, boolean, real], -1)"),
]


def test_an_integer_constraint_checks_plain_numbers():
    check = minifw.distributions.constraints.nonnegative_integer.check
    assert list(map(check, (3, 3.0, 3.5, -1))) == [True, True, False, False]


@pytest.mark.parametrize("text", CONSTRAINTS)
def test_a_constraint_and_its_transforms_match_pytorch(torch, text):
    def program(fw):
        constraint = eval(text, vars(fw.distributions.constraints))
        x, eye = fw.randn(3, 3), fw.eye(3)
        values = [x, x.round(), x.softmax(-1), x.exp().tril(), x @ x.T, eye, -eye, 0 * eye]
        results = [repr(constraint), constraint.is_discrete, constraint.event_dim]
        results += [constraint.check(value) for value in values]
        for registry in fw.distributions.biject_to, fw.distributions.transform_to:
            if t := if_defined(registry, constraint):
                assert constraint.check(t(x)).all()
                results += [repr(t), t(x)]
        return results

    assert_agree(torch, program, 1e-5)


def test_the_jacobian_at_integers_keeps_a_fractional_scale():
    halving, x = d.AffineTransform(0, 0.5), minifw.tensor(3)
    assert halving.log_abs_det_jacobian(x, halving(x)).item() == pytest.approx(math.log(0.5))


def test_a_batch_of_matrices_is_checked_one_by_one():
    matrices = minifw.tensor([[[1, 0], [0, 1]], [[1, 1], [0, 1]], [[math.nan, 0], [0, 1]]])
    assert d.constraints.positive_definite.check(matrices).tolist() == [True, False, False]
    assert not d.constraints.positive_definite.check(minifw.ones(2, 3))


@pytest.mark.parametrize("diag", [-2, -1, 0])
def test_triangles_match_pytorch(torch, diag):
    def program(fw):
        vector = fw.distributions.utils.tril_matrix_to_vec(fw.randn(2, 4, 4), diag)
        return vector, fw.distributions.utils.vec_to_tril_matrix(vector, diag)

    assert_agree(torch, program, 1e-6)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: d.ExpTransform(cache_size=2),
        lambda: d.ReshapeTransform((2,), (3,)),
        lambda: d.ReshapeTransform((2,), (1, 2))(minifw.ones(3)),
        lambda: d.ReshapeTransform((2,), (1, 2)).event_dim,
        lambda: d.CorrCholeskyTransform()(minifw.ones(4)),
        lambda: d.StickBreakingTransform().forward_shape(()),
        lambda: d.constraints.real_vector.check(minifw.ones(())),
        lambda: d.constraints.dependent.check(minifw.ones(())),
    ],
)
def test_misuse_is_refused(misuse):
    with pytest.raises(ValueError):
        misuse()
