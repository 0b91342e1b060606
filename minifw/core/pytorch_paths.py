"""The one table of PyTorch's module paths, and the modules that stand at them.

It serves `import minifw.optim.adamw`, `import torch.optim.adamw` under the runner, and the names in
PyTorch's files. A path leaves out `torch.`, and `vision` stands for `torchvision`.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from minifw.core import missing

# The paths at which minifw has a file of its own.
_OWN = """
    amp amp.autocast_mode amp.grad_scaler
    autograd autograd.function autograd.functional autograd.grad_mode autograd.graph
    backends backends.cuda backends.cudnn compiler cpu cpu.amp cuda cuda.amp distributed
    distributions distributions.distribution distributions.independent distributions.kl
    distributions.constraint_registry distributions.constraints distributions.mixture_same_family
    distributions.transformed_distribution distributions.transforms distributions.utils
    fft func hub jit library linalg multiprocessing
    nn nn.attention nn.functional nn.init nn.parameter nn.utils nn.utils.rnn
    nn.utils.fusion nn.utils.parametrizations nn.utils.parametrize nn.utils.prune
    nn.parallel nn.parallel.data_parallel nn.parallel.distributed
    optim optim.adam optim.lbfgs optim.lr_scheduler optim.optimizer optim.sgd optim.swa_utils
    profiler random serialization sparse special testing
    utils utils.checkpoint utils.dlpack utils.data utils.data.dataloader utils.data.dataset
    utils.data.distributed utils.data.sampler utils.benchmark utils.flop_counter
    utils.tensorboard utils.tensorboard.summary utils.tensorboard.writer
    vision vision.datasets vision.io vision.transforms vision.transforms.functional vision.utils
"""

# The others, by the module that has their contents. After a colon comes an object within it.
_ELSEWHERE = {
    "": "functional",
    "autograd.hooks": "utils.hooks",
    "autograd": "autograd.gradcheck autograd.variable",
    "compat.settings:accelerator": "accelerator",
    "compat.settings:mkldnn": "backends.mkldnn",
    "compat.settings:mps": "mps backends.mps",
    "compat.settings:version": "version",
    "compat.settings:xpu": "xpu",
    "core.pytree": "utils._pytree",
    "cuda": "cuda.memory cuda.random",
    "cuda.amp": "cuda.amp.autocast_mode cuda.amp.grad_scaler",
    "distributed": "distributed.distributed_c10d",
    "distributed.differentiable": "distributed.nn distributed.nn.functional",
    "distributions.continuous": "distributions.cauchy distributions.continuous_bernoulli "
    "distributions.exponential distributions.generalized_pareto distributions.laplace "
    "distributions.normal distributions.uniform distributions.von_mises",
    "distributions.counts": "distributions.binomial distributions.geometric "
    "distributions.multinomial distributions.negative_binomial distributions.poisson",
    "distributions.discrete": "distributions.bernoulli distributions.categorical "
    "distributions.one_hot_categorical",
    "distributions.distribution": "distributions.exp_family",
    "distributions.gamma_family": "distributions.beta distributions.chi2 distributions.dirichlet "
    "distributions.fishersnedecor distributions.gamma distributions.inverse_gamma "
    "distributions.studentT",
    "distributions.multivariate": "distributions.lkj_cholesky "
    "distributions.lowrank_multivariate_normal distributions.multivariate_normal "
    "distributions.wishart",
    "distributions.relaxed": "distributions.relaxed_bernoulli distributions.relaxed_categorical",
    "distributions.transformed_families": "distributions.gumbel distributions.half_cauchy "
    "distributions.half_normal distributions.kumaraswamy distributions.log_normal "
    "distributions.logistic_normal distributions.pareto distributions.weibull",
    "func.forward_ad": "autograd.forward_ad",
    "func.modules": "nn.utils.stateless",
    "hub": "utils.model_zoo",
    "nn": "nn.modules",
    "nn.activation": "nn.modules.activation",
    "nn.adaptive_softmax": "nn.modules.adaptive",
    "nn.containers": "nn.modules.container",
    "nn.conv": "nn.modules.conv",
    "nn.distance": "nn.modules.distance",
    "nn.dropout": "nn.modules.dropout",
    "nn.embedding": "nn.modules.sparse",
    "nn.lazy": "nn.modules.lazy",
    "nn.linear": "nn.modules.linear",
    "nn.losses": "nn.modules.loss nn.modules.linear_cross_entropy_options",
    "nn.module": "nn.modules.module",
    "nn.normalization": "nn.modules.batchnorm nn.modules.instancenorm nn.modules.normalization",
    "nn.padding": "nn.modules.padding",
    "nn.pooling": "nn.modules.pooling",
    "nn.recurrent": "nn.modules.rnn",
    "nn.reshaping": "nn.modules.flatten nn.modules.fold nn.modules.pixelshuffle "
    "nn.modules.upsampling nn.modules.channelshuffle",
    "nn.transformer": "nn.modules.transformer",
    "nn.tuples": "nn.modules.utils",
    "nn.utils.gradients": "nn.utils.clip_grad",
    "nn.utils.reparametrizing": "nn.utils.spectral_norm nn.utils.weight_norm",
    "nn.utils.preparing": "nn.utils.init nn.utils.memory_format",
    "nn.utils.vectors": "nn.utils.convert_parameters",
    "ops.base.overrides": "overrides",
    "optim.adam": "optim.adamw",
    "optim.adaptive": "optim.adadelta optim.adagrad optim.radam optim.rmsprop optim.sparse_adam "
    "optim.adamax optim.asgd optim.nadam optim.rprop",
    "optim.adafactor": "optim._adafactor",
    "optim.muon": "optim._muon",
    "profiler": "autograd.profiler",
    "utils.data": "utils.data._utils",
    "utils.data.collate": "utils.data._utils.collate",
    "vision.datasets": "vision.datasets.cifar vision.datasets.folder vision.datasets.mnist",
    "vision.transforms": "vision.transforms.transforms",
}

# For each path, the module that has its contents. "" is the top.
HOMES = {path: path for path in ("", *_OWN.split())}
HOMES |= {path: home for home, paths in _ELSEWHERE.items() for path in paths.split()}


def in_minifw(path: str) -> str:
    """The full name of a path in minifw."""
    return f"minifw.{path}".removesuffix(".")


def in_pytorch(path: str) -> str:
    """The full name of a path in PyTorch or torchvision."""
    return f"torch{path}" if path.startswith("vision") or not path else f"torch.{path}"


def home_of(path: str) -> Any:
    """The module that has a path's contents, loaded."""
    module, _, part = HOMES[path].partition(":")
    loaded = importlib.import_module(in_minifw(module))
    return getattr(loaded, part) if part else loaded


def contents(path: str, name: str, default: Any = None) -> Any:
    """What has that name at a path. The modules that its home has imported do not show through."""
    # A layer may lie in another file than PyTorch's, which its package makes up for.
    for place in (path, "nn") if path.startswith("nn.modules.") and name[:1].isupper() else (path,):
        value = getattr(home_of(place), name, sys)
        if not isinstance(value, ModuleType) and value is not annotations:
            return value
    return default


class Lazy(ModuleType):
    """A module that fetches names on demand. Programs look for them in its `__dict__` too."""

    __slots__ = ()
    _fetched: Any = vars(ModuleType)["__dict__"]

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        for name in self.__all__:
            getattr(self, name)
        return self._fetched


class Alias(Lazy):
    """The module at a path: it reads and writes the names of that path's home, on demand."""

    __slots__ = ("_path",)
    _path: str

    def __init__(self, name: str, path: str, **own: Any) -> None:
        super().__init__(name)
        super().__setattr__("_path", path)
        self._fetched.update(own, __path__=[], __spec__=ModuleSpec(name, None, is_package=True))

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            listed = getattr(self._home(), name, None) or dir(self._home())
            return [known for known in listed if known[0] != "_" and self._find(known) is not sys]
        if name.startswith("__"):  # tools ask every module for these, which is not to load its home
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        if (value := self._find(name)) is sys:
            raise missing.error(in_pytorch(self._path), self, name)
        # Anything else may be a setting, or a patch that is going to be undone.
        is_ours = callable(value) and str(getattr(value, "__module__", "")).startswith("minifw")
        if is_ours or isinstance(value, ModuleType):
            self._fetched[name] = value
        return value

    def _home(self) -> Any:
        return home_of(self._path)

    def _find(self, name: str) -> Any:
        """The value of a name, or else `sys`."""
        value = contents(self._path, name, sys)
        return sys.modules.get(f"{self.__name__}.{name}", sys) if value is sys else value

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__") or name in self._fetched or isinstance(value, ModuleType):
            self._fetched[name] = value
        if not (name.startswith("__") or isinstance(value, Alias)):
            setattr(self._home(), name, value)

    def __delattr__(self, name: str) -> None:
        self._fetched.pop(name, None)
        delattr(self._home(), name)

    def __dir__(self) -> list[str]:
        return [*self._fetched, *self.__all__]


def offer_in_minifw() -> None:
    """Make the paths at which minifw has no file importable all the same."""
    for path, home in HOMES.items():
        if path != home:
            sys.modules[in_minifw(path)] = Alias(in_minifw(path), path)
