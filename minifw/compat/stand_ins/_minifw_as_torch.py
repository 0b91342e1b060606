"""Runs as Python starts, so that `import torchvision` works even before `import torch`."""

import sys


class _LastResort:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> object:
        # To a probe it is absent, as `minifw.vision` is only a part of it.
        if name != "torchvision" or sys._getframe(2).f_code.co_name != "_find_and_load_unlocked":
            return None
        return __import__("torch")._fetched["__spec__"].loader.spec_of(name)


sys.meta_path.append(_LastResort)  # type: ignore[arg-type]
