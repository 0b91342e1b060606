"""The locks that keep threads from losing each other's writes."""

import os
import threading

gradients: threading.RLock  # backward passes in several threads may add to one `.grad`
memory: threading.RLock  # for a write, and for a queue's thread that moves a tensor to share it


def _renew() -> None:
    global gradients, memory
    gradients, memory = threading.RLock(), threading.RLock()


_renew()
# The thread that holds a lock at a fork is not in the new process, to release it.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)
