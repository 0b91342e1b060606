"""The `minifw` command, which `python -m minifw` runs too."""

from __future__ import annotations

import argparse
import os
import platform
import sys
from collections.abc import Sequence

import numpy as np

import minifw
from minifw.backends import arrays, native
from minifw.backends.cuda import runtime


def _describe_kernels() -> str:
    if native.is_enabled():
        return f"native ({native.instruction_set()})"
    if native.instruction_set() is not None:
        return "reference (MINIFW_NATIVE=0 turns the native ones off)"
    return "reference (the native ones are missing or broken: reinstall, with a C++17 compiler)"


def _describe_gpus() -> dict[str, str]:
    if reason := runtime.why_unavailable():
        return {"cuda": f"not available: {reason}"}
    facts = {"cuda": f"CuPy {runtime.cupy().__version__}"}
    for index in range(minifw.cuda.device_count()):
        major, minor = minifw.cuda.get_device_capability(index)
        free, total = map(runtime.part("memory").format_size, minifw.cuda.mem_get_info(index))
        name = minifw.cuda.get_device_name(index)
        facts[f"cuda:{index}"] = f"{name}, sm_{major}{minor}, {free} free of {total}"
    return facts


def _info(options: argparse.Namespace) -> int:
    facts = {
        "minifw": minifw.__version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "cpu": f"{platform.machine()}, {platform.system()}",
        "kernels": _describe_kernels(),
        "threads": minifw.get_num_threads(),
        **_describe_gpus(),
    }
    for name, fact in facts.items():
        print(f"{name + ':':9}{fact}")
    return 0


def _demo(options: argparse.Namespace) -> int:
    from minifw import demo  # `info` has no use for the layers or the progress bar

    try:
        device = arrays.resolve_device(options.device)
        splits = demo.load_digits() if options.data is None else demo.load_idx(options.data)
    except (RuntimeError, demo.DatasetError) as error:
        print(f"minifw demo: {error}", file=sys.stderr)
        return 1
    training, test = (demo.Split(*(tensor.to(device) for tensor in split)) for split in splits)
    count, _, height, width = training.images.shape
    kernels = (
        "" if training.images.is_cuda else f", {_describe_kernels().partition(' ')[0]} kernels"
    )
    print(f"training on {count} images of {height}x{width} ({device}{kernels})", flush=True)
    minifw.manual_seed(0)
    network = demo.make_network(height, width, int(training.labels.max()) + 1).to(device)
    demo.train(network, training, options.epochs or (10 if options.data is None else 3))
    print(f"test accuracy: {demo.accuracy(network, test):.1%}")
    return 0


def _run(options: argparse.Namespace) -> int:
    from minifw.compat import runner
    from minifw.distributed import launch

    target, *arguments = options.program or [""]
    if not (target if options.is_module else os.path.isfile(target)):
        problem = f"can't open file {target!r}" if target else "name a script, or -m and a module"
        print(f"minifw run: {problem}", file=sys.stderr)
        return 2
    if options.nproc:
        program = ["-m"] * options.is_module + options.program
        try:
            command, environment = launch.command(options.nproc, ["-m", "minifw", "run", *program])
        except RuntimeError as error:
            print(f"minifw run: {error}", file=sys.stderr)
            return 2
        os.execve(command[0], command, environment)  # so that signals reach the launcher itself
    runner.run(target, arguments, options.is_module)
    return 0


def _as_torch(options: argparse.Namespace) -> int:
    from minifw.compat.as_torch import install_distribution

    try:
        site = install_distribution()
    except (RuntimeError, OSError) as error:
        print(f"minifw as-torch: {error}", file=sys.stderr)
        return 1
    print(f"`import torch` now gives minifw in {site}; `pip uninstall torch` undoes this")
    return 0


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text!r}")
    return int(text)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    parser = argparse.ArgumentParser(prog="minifw", description=minifw.__doc__)
    parser.add_argument("--version", action="version", version=f"minifw {minifw.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)

    info = commands.add_parser("info", help="show versions, devices, kernels and threads")
    info.set_defaults(run=_info)

    demo = commands.add_parser("demo", help="train a small ConvNet on handwritten digits")
    demo.add_argument("--data", metavar="DIR", help="a folder of MNIST-format IDX files instead")
    demo.add_argument("--device", default="cpu", help="cpu (the default), cuda or cuda:N")
    demo.add_argument("--epochs", type=_positive, help="by default 10, or 3 with --data")
    demo.set_defaults(run=_demo)

    run = commands.add_parser("run", help="run a PyTorch program on minifw, as it is")
    run.add_argument("-m", dest="is_module", action="store_true", help="the program is a module")
    run.add_argument(
        *("--nproc", "--nproc-per-node", "--nproc_per_node"),
        type=_positive,
        help="start that many ranks of it, through mpiexec",
    )
    run.add_argument("program", nargs=argparse.REMAINDER, help="a script, and its own arguments")
    run.set_defaults(run=_run)

    as_torch = commands.add_parser("as-torch", help="make this virtual environment's torch minifw")
    as_torch.set_defaults(run=_as_torch)

    options = parser.parse_args(arguments)
    try:
        return options.run(options)
    except KeyboardInterrupt:
        if options.run is _run:  # a program's traceback and exit status are its own
            raise
        return 130


if __name__ == "__main__":
    sys.exit(main())
