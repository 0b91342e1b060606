"""When compiled functions have to run their Python, whatever programs they have."""

from __future__ import annotations

from contextlib import ContextDecorator
from typing import Any

from minifw.autograd.grad_mode import thread
from minifw.ops.base import overrides


def must_run_python() -> bool:
    """Whether the user says so, or something has to see each op or each public function's call."""
    is_overridden = overrides.WATCHED and overrides.has_torch_function(())
    return bool(thread.modes or thread.on_save or is_overridden or set_stance.is_eager)


class set_stance(ContextDecorator):
    """With `"force_eager"` all compiled functions run their Python, until `"default"` is set.

    As a block or a decorator, it holds only within that.
    """

    is_eager = False

    def __init__(self, stance: str = "default") -> None:
        if stance not in ("default", "force_eager"):
            raise ValueError(f"set_stance: takes 'default' or 'force_eager', but got {stance!r}")
        self._own, self._outer = stance == "force_eager", set_stance.is_eager
        set_stance.is_eager = self._own

    def __call__(self, function: Any) -> Any:
        set_stance.is_eager = self._outer
        return super().__call__(function)

    def __enter__(self) -> None:
        set_stance.is_eager = self._own

    def __exit__(self, *exception: object) -> None:
        set_stance.is_eager = self._outer
