"""Saying in an error which layer of a model raised it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from minifw.nn.module import Module


def name_the_module(error: Exception, module: Module) -> None:
    """Add to an error the path to the layer that raised it. Each enclosing module extends it."""
    assert error.__traceback__ is not None
    path, kind, inner, text = vars(error).get("_in_module") or (
        "",
        type(module).__name__,
        id(module),
        None,
    )
    if text is not None:
        step = next((name for name, child in module.named_modules() if id(child) == inner), None)
        if step is None:  # it was called, but is no part of this module
            return
        path = f".{step}{path}" if step else path
    place = f"in {type(module).__name__}{path}" + (f" ({kind})" if path else "")
    vars(error)["_in_module"] = path, kind, id(module), place

    last = error.__traceback__
    while last.tb_next is not None:
        last = last.tb_next
    ours = last.tb_frame.f_globals.get("__name__", "").startswith("minifw.")
    # Only minifw's own messages are rewritten: a program may compare those of its own errors.
    if ours and len(error.args) == 1 and str(error) == error.args[0]:
        error.args = (error.args[0].removesuffix(f"\n  {text}") + f"\n  {place}",)
    else:
        error.__notes__ = [note for note in getattr(error, "__notes__", ()) if note != text] + [
            place
        ]
