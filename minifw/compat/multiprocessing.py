"""`torch.multiprocessing`: Python's own. A tensor that is sent to another process is copied."""

import multiprocessing as _multiprocessing

globals().update({name: getattr(_multiprocessing, name) for name in _multiprocessing.__all__})


def set_sharing_strategy(new_strategy: str) -> None:
    """A hint at how to send tensors, which has no effect."""
