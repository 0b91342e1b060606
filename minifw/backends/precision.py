"""PyTorch's switches for TF32, which lets a GPU round the factors of float32 products."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class Switch:
    """The precision of one kind of op. At `"none"`, it is that of the wider kind."""

    def __init__(self, wider: Switch | None = None, default: str = "none") -> None:
        self._wider, self._default, self._chosen = wider, default, "none"

    @property
    def fp32_precision(self) -> str:
        """`"tf32"`, or `"ieee"` or `"none"` for full precision."""
        chosen = self._chosen
        if chosen == "none" and self._wider:
            chosen = self._wider.fp32_precision
        return self._default if chosen == "none" else chosen

    @fp32_precision.setter
    def fp32_precision(self, precision: str) -> None:
        if precision not in ("none", "ieee", "tf32"):
            raise RuntimeError(f"fp32_precision is 'ieee', 'tf32' or 'none', not {precision!r}")
        self._chosen = precision

    @property
    def allow_tf32(self) -> bool:
        """The older spelling of `fp32_precision == "tf32"`."""
        return self.fp32_precision == "tf32"

    @allow_tf32.setter
    def allow_tf32(self, allow: bool) -> None:
        self._chosen = "tf32" if allow else "ieee"

    def as_property(self) -> property:
        """`fp32_precision`, as an attribute for the module where PyTorch has it."""
        return property(
            lambda module: self.fp32_precision,
            lambda module, precision: setattr(self, "fp32_precision", precision),
        )


everything = Switch()
matmul, layers = Switch(everything), Switch(everything)
# These permit a loss of precision for speed. Sums of half types stay in float32 all the same.
vars(matmul).update(
    {f"allow_{half}_reduced_precision_reduction": True for half in ("bf16", "fp16")},
    allow_fp16_accumulation=False,
)
conv, rnn = Switch(layers, "tf32"), Switch(layers, "tf32")


@contextmanager
def restored() -> Iterator[None]:
    """A block at whose end the switches go back to what they were."""
    before = {switch: switch._chosen for switch in (everything, matmul, layers, conv, rnn)}
    try:
        yield
    finally:
        for switch, chosen in before.items():
            switch._chosen = chosen


@contextmanager
def without_tf32() -> Iterator[None]:
    """A block in which float32 has all its digits, whatever the program has chosen."""
    with restored():
        matmul.allow_tf32 = conv.allow_tf32 = rnn.allow_tf32 = False
        yield
