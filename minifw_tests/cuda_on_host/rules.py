"""What CUDA forbids or leaves undefined, though it would work on host memory.

CuPy calls the simulation from C, where an exception would be lost. So a breach is noted, and fails
the test that made it; one that no test has claimed fails the process when it ends.
"""

import atexit
import bisect
import os
import sys
import threading
import traceback

breaches = []
contexts = set()  # the GPUs that have one. Each takes a real GPU some hundreds of MB.
allocations = {}  # address: (size, GPU), where the GPU is None for pinned host memory
_starts = []  # those addresses, in order
_started_in = None  # the process that initialised CUDA


class _Thread(threading.local):
    device = 0
    has_context = False


thread = _Thread()


def require(condition, complaint):
    if not condition:
        breaches.append(f"{complaint}, at\n{''.join(traceback.format_stack(limit=12)[:-1])}")


@atexit.register
def _fail_on_breaches():
    if breaches:
        print("CUDA's rules were broken:", *breaches, sep="\n", file=sys.stderr, flush=True)
        os._exit(1)


def initialise(call):
    """Any call does so, after which no forked child can make one."""
    global _started_in
    _started_in = _started_in or os.getpid()
    if _started_in != os.getpid():
        require(False, f"cudaErrorInitializationError: {call} after fork")
        _fail_on_breaches()  # a forked child seldom ends by way of atexit


def bind_context():
    """Most calls make a context on the current GPU; since CUDA 12, so does choosing a GPU."""
    contexts.add(thread.device)
    thread.has_context = True


def note_allocation(address, size, device):
    allocations[address] = size, device
    bisect.insort(_starts, address)


def note_release(address, allocations=allocations, starts=_starts):
    # It is also called while the interpreter shuts down, when this module's globals are gone.
    if allocations.pop(address, None):
        starts.remove(address)


def owner(address):
    """The GPU whose memory that is, or None."""
    if not (position := bisect.bisect(_starts, address)):
        return None
    start = _starts[position - 1]
    size, device = allocations[start]
    return device if address <= start + size else None


def require_current(what, *devices):
    """Work goes to the current GPU's stream, which does not wait for any other GPU's."""
    for device in devices:
        require(
            device in (None, thread.device),
            f"{what} of cuda:{device} was used while cuda:{thread.device} was current",
        )


def require_own_memory(call, *addresses):
    require_current(f"{call}: memory", *map(owner, addresses))
