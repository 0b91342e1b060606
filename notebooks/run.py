"""Execute the notebooks with this interpreter, and fail if any of them fails."""

import argparse
import os
import sys
import time
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

CELL_TIMEOUT_SECONDS = 300


def execute(path: Path) -> nbformat.NotebookNode:
    """The notebook with fresh outputs, from a new kernel that runs in the notebook's folder."""
    notebook = nbformat.read(path, as_version=4)
    # With no folders to search, "python3" is ipykernel on sys.executable, whatever is installed.
    specs = KernelSpecManager(kernel_dirs=[])
    client = NotebookClient(
        notebook,
        km=AsyncKernelManager(kernel_name="python3", kernel_spec_manager=specs),
        timeout=CELL_TIMEOUT_SECONDS,
        record_timing=False,
        coalesce_streams=True,  # keeps only the last state of a progress bar
    )
    return client.execute(cwd=path.parent, cleanup_kc=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="default: all beside this script")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--save", action="store_true", help="write back the outputs of each pass")
    choice.add_argument(
        "--short", action="store_true", help="train for fewer steps, and leave out what downloads"
    )
    args = parser.parse_args()
    if args.short:
        os.environ["SHORT_NOTEBOOKS"] = "1"
    paths = args.notebooks or sorted(Path(__file__).parent.glob("*.ipynb"))
    if not paths:
        parser.error("found no notebooks")
    for path in paths:
        if not path.is_file():
            parser.error(f"{path}: no such file")

    status = 0
    for path in paths:
        if args.short and nbformat.read(path, as_version=4).metadata.get("downloads"):
            print(f"left out {path.name}, which downloads a model")
            continue
        started = time.monotonic()
        try:
            notebook = execute(path)
        except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
            print(f"FAILED {path.name}\n{error}", file=sys.stderr)
            status = 1
            continue
        if args.save:
            nbformat.write(notebook, path)
        print(f"passed {path.name} in {time.monotonic() - started:.0f} s", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
