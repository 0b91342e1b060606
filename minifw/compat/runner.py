"""`minifw run`: what `python` does with a script or a module, with the aliases in place."""

from __future__ import annotations

import builtins
import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

from minifw.compat.aliases import install


def run(target: str, arguments: list[str], is_module: bool) -> None:
    """Run a program as `__main__`. Its exceptions, `SystemExit` among them, pass through."""
    sys.argv = [target, *arguments]
    folder = os.getcwd() if is_module else os.path.dirname(os.path.realpath(target))
    sys.path[: not sys.flags.safe_path] = [folder]
    install()
    try:
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            _run_script(os.path.abspath(target))
    except BaseException:
        _hide_runner_from_traceback()
        raise


def _run_script(path: str) -> None:
    # `runpy.run_path` would take `__main__` away again before the script's threads have ended.
    main = sys.modules["__main__"] = ModuleType("__main__")
    loader = SourceFileLoader("__main__", path)
    vars(main).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins)
    exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(main))


def _hide_runner_from_traceback() -> None:
    show = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        while trace and trace.tb_frame.f_globals is not globals():
            trace = trace.tb_next
        while trace and trace.tb_frame.f_globals["__name__"] in (__name__, "runpy"):
            trace = trace.tb_next
        show(kind, error.with_traceback(trace), trace)

    sys.excepthook = hook
