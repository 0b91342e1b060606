"""Whether ops are being recorded. Each thread has its own setting."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

# A tensor made in inference mode starts at a version so low that it stays negative.
_INFERENCE_VERSION = -(1 << 62)


class _Settings(threading.local):
    grad_enabled = True
    inference = False
    # What the two settings above imply, worked out once for the sake of `Op.apply`.
    recording = True
    first_version = 0
    modes: tuple[Any, ...] = ()  # the stack, from the bottom; see `modes.py`
    function_modes: tuple[Any, ...] = ()  # each `TorchFunctionMode`, from the outermost
    # If set, it gets each node that has just saved tensors, in `saved` and `versions`.
    on_save: Callable[[Any], None] | None = None
    casting: Any = None  # within `autocast`, its settings
    forward_of: Any = None  # within a compiled function that runs its Python: takes each module
    # Within `backward`, once some leaf is watched: what is to be called at its end, by any keys.
    epilogues: dict[Any, Any] | None = None

    def switch(self, grad_enabled: bool, inference: bool) -> tuple[bool, bool]:
        """Change the settings, and return what they were."""
        previous = self.grad_enabled, self.inference
        self.grad_enabled, self.inference = grad_enabled, inference
        self.recording = grad_enabled and not inference
        self.first_version = _INFERENCE_VERSION if inference else 0
        return previous


thread = _Settings()


def under_casting(casting: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function with other settings of `autocast`, or with None for none."""
    outer, thread.casting = thread.casting, casting
    try:
        return function(*args, **kwargs)
    finally:
        thread.casting = outer


def is_grad_enabled() -> bool:
    """Whether ops are recorded for a backward pass in this thread."""
    return thread.grad_enabled


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode`."""
    return thread.inference


class _ModeBlock:
    """A change of mode that works in a `with` statement and as a decorator."""

    _grad_enabled: bool
    _inference: bool | None = None  # None leaves it as it is
    _outer: tuple[tuple[bool, bool], ...] = ()

    def __new__(cls, function: Any = None, **options: Any) -> Self:
        # As a decorator, it may be written without its parentheses.
        return cast(Self, cls()(function)) if callable(function) else super().__new__(cls)

    def _switch(self) -> tuple[bool, bool]:
        inference = thread.inference if self._inference is None else self._inference
        return thread.switch(self._grad_enabled, inference)

    def __enter__(self) -> None:
        self._outer += (self._switch(),)

    def __exit__(self, *exception: object) -> None:
        thread.switch(*self._outer[-1])
        self._outer = self._outer[:-1]

    def __call__(self, function: _Function) -> _Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            return self._run(function, *args, **kwargs)

        def iterate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # The mode holds while the generator runs, and not while its consumer does.
            generator = function(*args, **kwargs)
            resume, argument = generator.send, None
            try:
                while True:
                    item = self._run(resume, argument)
                    try:
                        resume, argument = generator.send, (yield item)
                    except BaseException as error:
                        resume, argument = generator.throw, error
            except StopIteration as stop:
                return stop.value

        wrapper = iterate if inspect.isgeneratorfunction(function) else call
        return cast(_Function, functools.wraps(function)(wrapper))

    def _run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # Several threads may be in one decorated function, so the outer mode stays on the stack.
        outer = self._switch()
        try:
            return function(*args, **kwargs)
        finally:
            thread.switch(*outer)


class no_grad(_ModeBlock):
    """Record nothing: results do not require grad, and parameters may be changed in place."""

    _grad_enabled = False


class enable_grad(_ModeBlock):
    """Record again, inside `no_grad`."""

    _grad_enabled = True


class inference_mode(_ModeBlock):
    """Like `no_grad`, and the tensors made inside can never be saved for a backward pass."""

    def __init__(self, mode: bool = True) -> None:
        self._grad_enabled, self._inference = not mode, mode


class set_grad_enabled(_ModeBlock):
    """Turn recording on or off: from now on if simply called, else for a block or a function."""

    def __init__(self, mode: bool) -> None:
        self._grad_enabled = bool(mode)
        super().__enter__()

    def __enter__(self) -> None:
        if not self._outer:  # it is being used a second time
            super().__enter__()

    def __call__(self, function: _Function) -> _Function:
        self.__exit__()
        return super().__call__(function)
