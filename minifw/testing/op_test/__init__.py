"""OpTest: declare an op, its inputs and its outputs, and get the tests."""

from __future__ import annotations

import inspect
import unittest
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

import pytest

from minifw.backends.cuda import runtime
from minifw.testing.op_test import checks
from minifw.testing.op_test.case import OpCase, Variant, has_floats
from minifw.testing.op_test.checks import Inapplicable, as_names

__all__ = ["OpTest", "Variant"]


class OpTest(OpCase):
    """A pytest class for one case of one op. A subclass overrides what differs from its parent.

    It declares the attributes of `OpCase`, in its body or in `setup_method` or `setUp`. Each of its
    tests, the generated ones and your own, runs once for every device, kernel set and dtype.
    Outside pytest, each of the `check_` methods goes through all of those by itself.
    """

    variant: Variant | None = None
    """The one that pytest is running."""
    __test__ = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "__test__" not in vars(cls):
            # A class that is named as a test and lacks something must fail, not vanish.
            expects = any(x is not None for x in (cls.outputs, cls.reference, cls.error))
            cls.__test__ = "Test" in cls.__name__ or bool(cls.op and cls.inputs and expects)

    def check_output(self, *, rtol: float | None = None, atol: float | None = None) -> None:
        """The op gives the expected result and changes no input, or raises the expected error.

        `rtol` and `atol` replace the default tolerance in the finest dtype, and widen it in others.
        """
        self._run(lambda case, variant: checks.output(case, variant, rtol, atol))

    def check_grad(
        self,
        inputs_to_check: Collection[str] | None = None,
        *,
        no_grad_set: Collection[str] | None = None,
        max_relative_error: float | None = None,
    ) -> None:
        """`gradcheck` the named inputs (by default, all), while those in `no_grad_set` get none.

        That includes a second backward pass through the retained graph. `max_relative_error`
        replaces the checker's own tolerance.
        """
        self._prepare()
        excluded = as_names(self.no_grad_set if no_grad_set is None else no_grad_set)
        if inputs_to_check is None:
            floats = [name for name, value in self._declared().items() if has_floats(value)]
            inputs_to_check = [name for name in floats if name not in excluded]
        checked = as_names(inputs_to_check)
        if {*checked, *excluded} - set(self.inputs) or set(checked) & set(excluded):
            raise ValueError(
                f"check_grad: {checked} and no_grad_set {excluded} must be distinct names among "
                f"the inputs, {list(self.inputs)}"
            )
        limit = self.max_relative_error if max_relative_error is None else max_relative_error
        self._run(lambda case, variant: checks.gradient(case, variant, checked, excluded, limit))

    def check_all(self) -> dict[str, str]:
        """Run the tests without pytest, and raise the first failure. Returns each one's outcome."""
        outcomes = {}
        for name in (name for name in dir(self) if name.startswith("test_")):
            try:
                getattr(self, name)()
                outcomes[name] = "passed"
            except pytest.skip.Exception as skip:
                outcomes[name] = f"skipped: {skip}"
        return outcomes

    def test_output(self) -> None:
        """`check_output`."""
        self.check_output()

    def test_gradient(self) -> None:
        """`check_grad` for all inputs together; and with each alone, its gradient is the same."""
        self._run(checks.all_gradients)

    def test_second_derivative(self) -> None:
        """A recorded backward pass gives what a plain one does; and `gradgradcheck`."""
        self._run(checks.second_derivative)

    def test_forward_mode(self) -> None:
        """`gradcheck` in forward mode, in one dtype."""
        self._run(checks.forward_mode)

    def test_vmap(self) -> None:
        """Under `vmap`, the outputs and the gradients are those of a loop, in one dtype."""
        self._run(checks.mapping)

    def test_non_contiguous(self) -> None:
        """The outputs and the gradients do not depend on how the inputs lie in memory."""
        self._run(checks.layout)

    def test_empty(self) -> None:
        """With an empty first axis, the op gives what the reference does."""
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about our own inputs
            self._run(checks.empty)

    def _run(self, check: Callable[[OpCase, Variant], None]) -> None:
        """Check the present variant, or else all. It is a skip if the check applies to none."""
        self._prepare()
        variants, reasons = [self.variant] if self.variant else self._variants(), []
        for variant in variants:
            try:
                with variant.kernels():
                    check(self, variant)
            except Inapplicable as reason:
                reasons.append(str(reason))
            except Exception as error:
                error.add_note(f"in {type(self).__name__}, on {variant}")
                raise
        if len(reasons) == len(variants):
            pytest.skip(reasons[0])

    def _prepare(self) -> None:
        if self.variant is None and not vars(self).keys() & {"op", "inputs", "attrs"}:
            self._call_hooks("setup_method", "setUp")  # since no test runner has
        self._validate()

    def _call_hooks(self, *names: str, test: Any = None) -> None:
        for name in names:
            if hook := getattr(self, name, None):
                hook(*[test] if inspect.signature(hook).parameters else [])

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        """Give each test its variants. pytest calls this on an instance that runs no test."""
        # The variants depend on what the set-up declares. If it fails, the tests will show how.
        with suppress(Exception, pytest.skip.Exception):
            self._call_hooks("setup_method", "setUp", test=metafunc.function)
            self._call_hooks("tearDown", "teardown_method", test=metafunc.function)
        variants = self._variants()
        if metafunc.function in (OpTest.test_gradient, OpTest.test_second_derivative):
            variants = [variant for variant in variants if not variant.is_integral] or variants[:1]
        if metafunc.function in (OpTest.test_forward_mode, OpTest.test_vmap):
            variants = [variant for variant in variants if not checks.unusual(self, variant)]
        missing = []
        if reason := runtime.why_unavailable():
            missing = [pytest.param(Variant("cuda", None), marks=pytest.mark.skip(reason=reason))]
        metafunc.parametrize("_variant", [*variants, *missing], ids=str, indirect=True)

    @pytest.fixture(autouse=True)
    def _variant(self, request: pytest.FixtureRequest) -> Iterator[None]:
        if isinstance(self, unittest.TestCase):  # which sets itself up, and takes no parameters
            yield
            return
        self.variant = variant = request.param
        with variant.kernels():
            self._call_hooks("setUp")
            yield
            self._call_hooks("tearDown")
