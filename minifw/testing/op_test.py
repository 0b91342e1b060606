"""OpTest: declare an op, its inputs and its outputs, and get the tests."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pytest

from minifw import autograd, dtypes
from minifw._tensor import Tensor
from minifw.autograd.function import Function
from minifw.autograd.graph import is_tensor
from minifw.backends import native
from minifw.backends.cuda import runtime
from minifw.ops.creation import tensor
from minifw.testing import support
from minifw.testing.checks import gradcheck, gradgradcheck
from minifw.testing.comparison import assert_close
from minifw.testing.inputs import non_contiguous
from minifw.testing.sandbox import tensors_in

# How far a result may be off, relative to the largest of its elements.
_TOLERANCES = {
    dtypes.float64: 1e-9,
    dtypes.float32: 1e-5,
    dtypes.float16: 2e-3,
    dtypes.bfloat16: 1.6e-2,
}
_REASONS = ("skip_gradient", "skip_second_derivative", "skip_empty")


class Variant(NamedTuple):
    """Where and in what a case runs. A dtype of None leaves the inputs as they are declared."""

    target: str  # "native", "reference" or "cuda"
    dtype: dtypes.dtype | None

    def __str__(self) -> str:
        return self.target if self.dtype is None else f"{self.target}-{self.dtype._name}"


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """The function of each array or tensor in nested lists and dicts."""
    if isinstance(value, Mapping):
        return {key: _mapped(function, item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return [_mapped(function, item) for item in value]
    return (
        function(value)
        if is_tensor(value) or isinstance(value, (np.ndarray, np.generic))
        else value
    )


def _widest(value: Tensor) -> Tensor:
    return value.detach().cpu().double() if value.is_floating_point() else value.cpu()


def _listed(result: Any) -> list[Any]:
    if isinstance(result, Mapping):
        return list(result.values())
    return list(result) if isinstance(result, (tuple, list)) else [result]


class OpTest:
    """A pytest class for one case of one op. A subclass overrides what differs from its parent.

    Each of its tests, the generated ones and your own, runs once for every device, kernel set and
    dtype. Outside pytest, `check_output` and `check_grad` go through all of those themselves.
    """

    op: Any = None
    """A function, a `Function` subclass, or the name of a built-in op."""
    inputs: Mapping[str, Any] = {}
    """The positional arguments, by name. Arrays become tensors; floats take the dtype under test."""
    attrs: Mapping[str, Any] = {}
    """The keyword arguments."""
    outputs: Any = None
    """The expected result for the inputs as they are declared: an array, or a list or dict."""
    reference: Any = None
    """In place of `outputs`: a function that is called like the op, on NumPy arrays."""
    error: Any = None
    """In place of either: the exception that the op must raise, or (exception, pattern)."""
    dtypes: Sequence[dtypes.dtype] | None = None
    """By default those that a built-in op supports, and for any other op the floating ones."""
    keeps_dtype = True
    """Whether floating-point results must have the floating-point dtype under test."""
    skip_gradient: str | None = None
    """The reason not to check gradients. The two below are likewise."""
    skip_second_derivative: str | None = None
    skip_empty: str | None = None

    variant: Variant | None = None
    __test__ = False

    def __init_subclass__(cls) -> None:
        for name in _REASONS:
            reason = getattr(cls, name)
            if reason is not None and not (isinstance(reason, str) and reason.strip()):
                raise TypeError(f"{cls.__name__}.{name} must be a written reason, not {reason!r}")
        if "__test__" not in vars(cls):  # a class without an op or inputs is only a base
            cls.__test__ = hasattr(cls, "setup_method") or bool(cls.op and cls.inputs)

    def _plain(self, name: str) -> Any:
        """An attribute that holds a function, which must not become a method."""
        value = inspect.getattr_static(self, name)
        if (
            inspect.isfunction(value)
            and next(iter(inspect.signature(value).parameters), "") != "self"
        ):
            return value
        return getattr(self, name)

    def _declared(self) -> dict[str, Any]:
        return _mapped(lambda x: x.detach() if is_tensor(x) else tensor(x), self.inputs)

    def _dtypes(self) -> Sequence[dtypes.dtype | None]:
        if self.error or (
            self.inputs and not any(map(Tensor.is_floating_point, tensors_in(self._declared())))
        ):
            return self.dtypes or [None]
        with suppress(KeyError):
            return self.dtypes or support.supported_dtypes(self._plain("op"))
        return support.FLOATS

    def _variants(self) -> list[Variant]:
        available = {
            "native": native.is_available(),
            "reference": True,
            "cuda": not runtime.why_unavailable(),
        }
        return [
            Variant(target, dtype)
            for target in available
            if available[target]
            for dtype in self._dtypes()
        ]

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        variants: list[Any] = self._variants()
        if metafunc.function in (OpTest.test_gradient, OpTest.test_second_derivative):
            floats = [v for v in variants if v.dtype is None or v.dtype.is_floating_point]
            variants = floats or variants[:1]
        if reason := runtime.why_unavailable():
            variants.append(
                pytest.param(Variant("cuda", None), marks=pytest.mark.skip(reason=reason))
            )
        metafunc.parametrize("_variant", variants, ids=str, indirect=True)

    @pytest.fixture(autouse=True)
    def _variant(self, request: pytest.FixtureRequest) -> Iterator[None]:
        self.variant = request.param
        with native.flags(enabled=request.param.target == "native"):
            yield

    def _for_each_variant(self, check: Callable[[Variant], None]) -> None:
        for variant in [self.variant] if self.variant else self._variants():
            try:
                with native.flags(enabled=variant.target == "native"):
                    check(variant)
            except Exception as error:
                error.add_note(f"in {type(self).__name__}, on {variant}")
                raise

    def make_inputs(self, variant: Variant) -> dict[str, Any]:
        """The inputs as new tensors. For an integer dtype, floats are rounded up."""
        device = "cuda" if variant.target == "cuda" else "cpu"

        def convert(x: Tensor) -> Tensor:
            dtype = variant.dtype if x.is_floating_point() and variant.dtype else x.dtype
            if x.is_floating_point() and not dtype.is_floating_point:
                x = x.ceil() if dtype.is_signed else x.ceil().abs()
            return x.to(dtype, copy=True).to(device)

        return _mapped(convert, self._declared())

    def call(self, *args: Any) -> Any:
        """Run the op on its positional arguments."""
        op = self._plain("op")
        op = support.resolve(op) if isinstance(op, str) else op
        return (op.apply if isinstance(op, type) and issubclass(op, Function) else op)(
            *args, **self.attrs
        )

    def _expected(self, inputs: dict[str, Any]) -> list[Any]:
        wide = _mapped(_widest, inputs).values()
        if reference := self._plain("reference"):
            as_numpy = _mapped(
                lambda x: (
                    x.numpy()
                    if x.is_floating_point() or x.dtype is dtypes.bool
                    else x.long().numpy()
                ),
                list(wide),
            )
            with np.errstate(all="ignore"):
                return _listed(reference(*as_numpy, **self.attrs))
        if self.outputs is None:
            raise TypeError(f"{type(self).__name__} needs one of outputs, reference and error")
        # Rounding the inputs changes the outputs, so the declared ones vouch for the op in the
        # declared dtype, and its own most precise run then vouches for the others.
        declared = self.make_inputs(Variant(self._target_of(inputs), None))
        self._compare(_listed(self.call(*declared.values())), _listed(self.outputs), declared)
        with native.flags(enabled=False):
            return _listed(self.call(*wide))

    @staticmethod
    def _target_of(inputs: dict[str, Any]) -> str:
        return "cuda" if any(x.is_cuda for x in tensors_in(inputs)) else "reference"

    def _compare(
        self,
        results: list[Any],
        expected: list[Any],
        inputs: dict[str, Any],
        tolerances: tuple[float, float] | None = None,
    ) -> None:
        assert len(results) == len(expected), (
            f"{len(results)} outputs, but {len(expected)} are expected"
        )
        given = [abs(_widest(x).numpy()) for x in tensors_in(inputs) if x.is_floating_point()]
        input_size = max((x[np.isfinite(x)].max(initial=0) for x in given), default=0)
        for position, (result, wanted) in enumerate(zip(results, expected, strict=True)):
            found, wanted = (
                x.detach().cpu() if is_tensor(x) else tensor(np.asarray(x))
                for x in (result, wanted)
            )
            tolerance = max(_TOLERANCES.get(x.dtype, 0) for x in (found, wanted))
            if found.is_floating_point():  # through its dtype, which may overflow
                wanted = wanted.to(found.dtype).double()
            elif wanted.is_floating_point():
                assert_close(
                    wanted, wanted.round(), msg=f"output {position} is {found.dtype}, not a float"
                )
            wanted = wanted if found.is_floating_point() else wanted.long().to(found.dtype)
            size = abs(wanted.double().numpy())
            rtol, atol = tolerances or (
                0,
                tolerance * max(size[np.isfinite(size)].max(initial=0), input_size / 100),
            )
            assert_close(
                found,
                wanted,
                rtol=rtol,
                atol=atol if found.is_floating_point() else 0,
                equal_nan=True,
                check_dtype=False,
                msg=lambda text, position=position: f"output {position}: {text}",  # type: ignore[misc]
            )

    def _check_result(
        self, inputs: dict[str, Any], tolerances: tuple[float, float] | None = None
    ) -> None:
        before = _mapped(Tensor.clone, inputs)
        results = _listed(self.call(*inputs.values()))
        assert_close(
            tensors_in(inputs),
            tensors_in(before),
            rtol=0,
            atol=0,
            equal_nan=True,
            msg=lambda text: f"the op changed an input: {text}",
        )
        self._compare(results, self._expected(before), before, tolerances)
        floats = {x.dtype for x in tensors_in(inputs) if x.is_floating_point()}
        for result in tensors_in(results):
            assert result.is_cuda == (self._target_of(inputs) == "cuda"), (
                f"an output is on {result.device}"
            )
            if self.keeps_dtype and len(floats) == 1 and result.is_floating_point():
                assert result.dtype in floats, (
                    f"an output is {result.dtype}, for inputs of {floats}"
                )

    def check_output(self, *, rtol: float | None = None, atol: float | None = None) -> None:
        """The op gives the expected result, or raises the expected error, and changes no input."""

        def check(variant: Variant) -> None:
            inputs = self.make_inputs(variant)
            if self.error is None:
                self._check_result(
                    inputs, None if rtol is None and atol is None else (rtol or 0, atol or 0)
                )
                return
            kind, pattern = self.error if isinstance(self.error, tuple) else (self.error, None)
            with pytest.raises(kind, match=pattern):
                _mapped(Tensor.cpu, self.call(*inputs.values()))  # a GPU reports at the next read

        self._for_each_variant(check)

    def _tracked(self, variant: Variant, names: Collection[str]) -> dict[str, Any]:
        inputs = self.make_inputs(variant)
        for x in tensors_in([inputs[name] for name in names]):
            x.requires_grad_(x.is_floating_point())
        return inputs

    def check_grad(
        self,
        inputs_to_check: Collection[str] | None = None,
        *,
        no_grad_set: Collection[str] = (),
        max_relative_error: float | None = None,
    ) -> None:
        """`gradcheck` the named inputs (by default, all), while those in `no_grad_set` get none.

        That includes a second backward pass through the retained graph. `max_relative_error`
        replaces the checker's own tolerance, in the dtypes that can meet it.
        """
        excluded = {no_grad_set} if isinstance(no_grad_set, str) else set(no_grad_set)
        names = set(self.inputs) - excluded if inputs_to_check is None else inputs_to_check
        checked = {names} if isinstance(names, str) else set(names)
        if (checked | excluded) - set(self.inputs) or checked & excluded:
            raise ValueError(
                f"check_grad: {sorted(checked)} and no_grad_set {sorted(excluded)} must be distinct "
                f"names among the inputs, {list(self.inputs)}"
            )

        def check(variant: Variant) -> None:
            if variant.dtype and not variant.dtype.is_floating_point:
                return
            inputs, options = self._tracked(variant, checked), {}
            if max_relative_error is not None and max_relative_error > 10 * _TOLERANCES.get(
                variant.dtype, 0
            ):  # type: ignore[arg-type]
                options = {"rtol": max_relative_error, "atol": max_relative_error * 1e-3}
            gradcheck(lambda **named: self.call(*named.values()), inputs, fast_mode=True, **options)  # type: ignore[arg-type]
            for output in tensors_in(self.call(*inputs.values())):
                if output.requires_grad:
                    output.backward(output.new_ones(output.shape), retain_graph=True)
            for name in excluded:
                assert all(x.grad is None for x in tensors_in(inputs[name])), (
                    f"{name} got a gradient"
                )

        self._for_each_variant(check)

    def _gradients(self, inputs: dict[str, Any], create_graph: bool = False) -> list[Tensor]:
        """The gradients of all floating-point inputs, for an uneven upstream gradient."""
        outputs = [y for y in tensors_in(self.call(*inputs.values())) if y.requires_grad]
        wanted = [x for x in tensors_in(inputs) if x.requires_grad]
        seeds = [y.new_tensor(1 + np.arange(y.numel()).reshape(y.shape) % 7 / 4) for y in outputs]
        if not outputs:
            return []
        return list(
            autograd.grad(outputs, wanted, seeds, create_graph=create_graph, materialize_grads=True)
        )

    def _skip_if(self, *reasons: str | None) -> Variant:
        for reason in ("the case expects an error" if self.error else None, *reasons):
            if reason:
                pytest.skip(reason)
        return self.variant or Variant("reference", None)

    def _differentiable(self, variant: Variant) -> dict[str, Any]:
        inputs = self._tracked(variant, self.inputs)
        given, results = tensors_in(inputs), tensors_in(self.call(*inputs.values()))
        if not (
            any(x.requires_grad for x in given) and any(y.is_floating_point() for y in results)
        ):
            pytest.skip("the op has no floating-point input, or no floating-point output")
        return inputs

    def test_output(self) -> None:
        """`check_output`."""
        self.check_output()

    def test_gradient(self) -> None:
        """`check_grad` for all inputs together; and with each alone, its gradient is the same."""
        variant = self._skip_if(self.skip_gradient)
        together = self._gradients(inputs := self._differentiable(variant))
        self.check_grad()
        names = [
            name
            for name, value in inputs.items()
            if any(x.requires_grad for x in tensors_in(value))
        ]
        for name in names if len(names) > 1 else ():
            count = sum(x.requires_grad for x in tensors_in(inputs[name]))
            own, together = together[:count], together[count:]
            if alone := self._gradients(self._tracked(variant, [name])):
                self._compare(alone, own, inputs)

    def test_second_derivative(self) -> None:
        """A recorded backward pass gives what a plain one does; and `gradgradcheck`."""
        variant = self._skip_if(self.skip_gradient, self.skip_second_derivative)
        inputs = self._differentiable(variant)
        self._compare(self._gradients(inputs, create_graph=True), self._gradients(inputs), inputs)
        # It works in float64 whatever it is given, so the most precise variant speaks for all.
        sizes = [dtype.itemsize for dtype in self._dtypes() if dtype and dtype.is_floating_point]
        if variant.dtype is None or variant.dtype.itemsize == max(sizes):
            gradgradcheck(lambda **named: self.call(*named.values()), inputs, fast_mode=True)

    def test_non_contiguous(self) -> None:
        """The outputs and the gradients do not depend on how the inputs lie in memory."""
        variant = self._skip_if()
        self._check_result(_mapped(non_contiguous, self.make_inputs(variant)))
        if not self.skip_gradient:
            inputs = self._tracked(variant, self.inputs)
            self._compare(
                self._gradients(_mapped(non_contiguous, inputs)), self._gradients(inputs), inputs
            )

    def test_empty(self) -> None:
        """With an empty first axis, the op agrees with the reference, or both refuse."""
        variant = self._skip_if(self.skip_empty)
        inputs = self.make_inputs(variant)
        length = next((x.shape[:1] for x in tensors_in(inputs) if x.ndim), None)
        inputs = _mapped(lambda x: x[:0].detach() if x.shape[:1] == length else x, inputs)
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = self._expected(inputs) if self.reference else None
        except (ArithmeticError, IndexError, ValueError):
            expected = None
        for x in tensors_in(inputs):
            x.requires_grad_(x.is_floating_point() and not self.skip_gradient)
        try:
            results = _listed(self.call(*inputs.values()))
        except (IndexError, RuntimeError, ValueError):
            if expected is None:
                return
            raise
        if expected is not None:
            self._compare(results, expected, inputs)
        wanted = [x for x in tensors_in(inputs) if x.requires_grad]
        for grad, x in zip(self._gradients(inputs), wanted, strict=False):
            assert grad.shape == x.shape
