"""Making `torch` and `torchvision` other names for minifw's own modules."""

from __future__ import annotations

import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import minifw
from minifw import vision
from minifw.compat import eager, missing, multiprocessing, version
from minifw.compat.settings import hint

# Further modules that PyTorch programs import from. Where minifw has none of that name, the
# package above holds the same classes and functions, and stands in for it.
_UNLISTED = {
    "torch": "compiler jit multiprocessing",
    "torch.amp": "autocast_mode grad_scaler",
    "torch.autograd": "grad_mode gradcheck variable",
    "torch.cuda.amp": "autocast_mode grad_scaler",
    "torch.distributed": "distributed_c10d",
    "torch.distributions": "bernoulli categorical distribution independent kl multivariate_normal "
    "normal one_hot_categorical uniform",
    "torch.nn": "attention",
    "torch.nn.modules": "activation batchnorm container conv distance dropout flatten instancenorm "
    "linear loss module normalization padding pooling rnn sparse transformer upsampling utils",
    "torch.nn.parallel": "data_parallel distributed",
    "torch.nn.utils": "clip_grad convert_parameters spectral_norm weight_norm",
    "torch.optim": "adadelta adagrad adam adamw lbfgs optimizer radam rmsprop sgd sparse_adam",
    "torch.utils.data": "_utils _utils.collate dataloader dataset sampler",
    "torchvision.datasets": "cifar folder mnist",
    "torchvision.transforms": "transforms",
}
_NOT_PYTORCHS = ("compat", "native", "vision")


class _Refuser:
    """Explains each module under `torch` that is not in `sys.modules`, and so does not exist."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if name.startswith(("torch.", "torchvision.")):
            parent, _, child = name.rpartition(".")
            raise ModuleNotFoundError(
                missing.explain(parent, sys.modules[parent], child), name=name
            )


def _alias(name: str, module: ModuleType) -> None:
    """Enter a module under PyTorch's name for it, and likewise the modules that it offers."""
    sys.modules[name] = module
    for child in getattr(module, "__all__", ()):
        value = getattr(module, child) if child.islower() and child not in _NOT_PYTORCHS else None
        if isinstance(value, ModuleType):
            _alias(f"{name}.{child}", value)
    for child in _UNLISTED.get(name, "").split():
        if (value := getattr(module, child.rpartition(".")[2], None)) is None:
            setattr(module, child, module)
        if isinstance(value, ModuleType) and value is not module:
            missing.explain_in_module(f"{name}.{child}", value)
        sys.modules[f"{name}.{child}"] = value if isinstance(value, ModuleType) else module
    missing.explain_in_module(name, module)


def install() -> None:
    """From now on, `import torch` gives minifw and `import torchvision` gives `minifw.vision`.

    This holds for the process, and for those that `multiprocessing` starts from it.
    """
    if _Refuser in sys.meta_path:
        return
    if hasattr(sys.modules.get("torch"), "Tensor"):
        raise RuntimeError(
            "install: PyTorch has been imported already; call this first, in a new process"
        )
    vars(vision).update(__version__=version.REPORTED_FOR_VISION)
    _alias("torchvision", vision)
    vars(minifw).update(compile=eager.compile, compiler=eager.compiler, jit=eager.jit)
    vars(minifw).update(multiprocessing=multiprocessing, __version__=version.REPORTED)
    vars(minifw).update(set_num_interop_threads=hint)
    minifw.nn.Module.compile = eager.compile_in_place  # type: ignore[attr-defined]
    _alias("torch", minifw)
    missing.explain_in_classes()
    sys.meta_path.insert(0, _Refuser)
    sys.path.insert(1, str(Path(__file__).with_name("stand_ins")))
