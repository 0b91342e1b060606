"""The function's values at many points, which is where most of a check's time goes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from minifw.autograd.grad_mode import thread
from minifw.backends.arrays import Array
from minifw.testing.gradients.report import Fault
from minifw.testing.gradients.sandbox import Sandbox, same_values
from minifw.testing.gradients.subject import Subject, flatten


class Sampler:
    """Runs the subject in float64 for its values alone.

    `first` and `again` are those of two runs at its own point. The second is without a tape, and
    if that makes no difference, so are all later ones.
    """

    def __init__(self, subject: Subject) -> None:
        self._subject, self._records = subject, True
        self._shapes: list[list[int]] | None = None
        with self.sampling() as values_at:
            self.first = values_at(subject.point)
            self._records = self._differentiates
            self.again = values_at(subject.point)
            if not (self._records or same_values(self.first, self.again)):
                self._records = True
                self.again = values_at(subject.point)

    @contextmanager
    def sampling(self) -> Iterator[Callable[[Array], Array]]:
        """A function from a point to the outputs. Nothing else may run ops within the block."""

        def values_at(point: Array) -> Array:
            if not self._records:
                try:
                    return self._values(sandbox, point, records=False)
                except Exception:
                    self._records = True  # the error may come of having no tape
            return self._values(sandbox, point, records=True)

        with self._subject.sandbox(widen=True) as sandbox:
            sandbox.watches_rules = False
            self._subject.place(sandbox, self._subject.point)
            sandbox.mark()
            yield values_at

    def _values(self, sandbox: Sandbox, point: Array, records: bool) -> Array:
        sandbox.rewind()
        thread.switch(records, False)
        (self._subject.place if records else self._subject.move)(sandbox, point)
        outputs = self._subject.outputs()
        self._differentiates = sandbox.differentiates
        shapes = [[*output._array.shape] for output in outputs]
        if self._shapes not in (None, shapes):
            raise Fault.undecided(
                f"the shapes of the outputs change at this point, from {self._shapes} to "
                f"{shapes}, so the function has no derivative here"
            )
        self._shapes = shapes
        return flatten(outputs)
