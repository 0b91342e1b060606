"""Generators of random numbers, and their seeds."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from minifw.autograd.graph import is_tensor
from minifw.autograd.op import Op
from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.backends.cuda import runtime
from minifw.backends.mersenne import MersenneStream
from minifw.core import devices, dtypes
from minifw.core.devices import DeviceLike

if TYPE_CHECKING:
    from minifw._tensor import Tensor

__all__ = [
    "Generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]

_UNSEEDED = 67280421310721  # what a new Generator starts from, as in PyTorch


class Generator:
    """A stream of random numbers for one device. On the CPU, a seed gives PyTorch's numbers."""

    def __init__(self, device: devices.DeviceLike = "cpu") -> None:
        self.device = arrays.resolve_device(device)
        self.manual_seed(_UNSEEDED)

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, tuple):  # as in PyTorch's files: the seed, an offset, and the state
            self.set_state(state[2])
        else:
            vars(self).update(state)

    def manual_seed(self, seed: int) -> Self:
        """Start the stream again from a seed."""
        if not -(1 << 63) <= operator.index(seed) < 1 << 64:
            raise ValueError(f"manual_seed: the seed must fit in 64 bits, but is {seed}")
        self._seed = operator.index(seed) % (1 << 64)
        self._started: Any = None
        return self

    @property
    def _stream(self) -> Any:
        # It starts at the first draw, so that seeding costs nothing and needs no CuPy.
        if self._started is None:
            if self.device.index is None:
                self._started = MersenneStream(self._seed)
            else:
                self._started = runtime.part("philox").PhiloxStream(self._seed, self.device.index)
        return self._started

    def seed(self) -> int:
        """Start from a seed that the operating system picks, and return it."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._seed

    def get_state(self) -> Tensor:
        """The stream's position, as a uint8 tensor for `set_state`."""
        return GetState.apply(self)

    def set_state(self, new_state: Tensor) -> Self:
        """Continue from what `get_state` returned."""
        if not is_tensor(new_state) or new_state.dtype is not dtypes.uint8:
            raise TypeError("set_state: takes the uint8 tensor that get_state returned")
        state, size = new_state.cpu(), len(self._stream.get_state())
        if state.shape != (size,):
            raise RuntimeError(
                f"set_state: a {self.device.type} generator's state has shape [{size}], but got "
                f"{list(state.shape)}"
            )
        SetState.apply(state, self)
        return self


class GetState(Op):
    """A generator's state is a tensor, so that a mode sees draws being rewound."""

    def forward(self, generator: Generator) -> Array:
        return np.frombuffer(generator._stream.get_state(), np.uint8).copy()


class SetState(Op):
    has_effect = True

    def forward(self, state: Array, generator: Generator) -> tuple[()]:
        generator._stream.set_state(state.tobytes())
        generator._seed = generator._stream.seed
        return ()


default_generator = Generator()

# A GPU's default generator is made on first use, so that seeding needs no CuPy.
_gpu_generators: dict[devices.device, Generator] = {}
_gpu_seed = default_generator.seed()


def default_for(device: devices.device) -> Generator:
    """The default generator of a (resolved) device."""
    if device is devices.META:  # nothing depends on its draws
        return Generator()
    if device is devices.CPU:
        return default_generator
    if device not in _gpu_generators:
        _gpu_generators[device] = Generator(device).manual_seed(_gpu_seed)
    return _gpu_generators[device]


def seed_gpus(seed: int) -> None:
    """Seed the default generator of every GPU."""
    global _gpu_seed
    _gpu_seed = Generator().manual_seed(seed).initial_seed()
    _gpu_generators.clear()


def stream_for(op: str, device: devices.device, generator: Generator | None) -> Any:
    """The stream from which an op draws for a tensor on that device."""
    generator = default_for(device) if generator is None else generator
    if not isinstance(generator, Generator):
        raise TypeError(f"{op}: generator must be a Generator, but is {type(generator).__name__}")
    if device is devices.META:
        return Generator()._stream
    if generator.device != device:
        raise RuntimeError(
            f"{op}: the generator is for {generator.device}, but the tensor for {device}"
        )
    return generator._stream


def manual_seed(seed: int) -> Generator:
    """Seed the default generator of every device, and return the CPU's."""
    seed_gpus(int(seed))
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Seed the default generators from the operating system, and return the seed."""
    return manual_seed(default_generator.seed()).initial_seed()


def initial_seed() -> int:
    """The seed of the CPU's default generator."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The state of the CPU's default generator."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Restore the state of the CPU's default generator."""
    default_generator.set_state(new_state)


def states_for(tensors: Iterable[Tensor]) -> dict[Generator, Tensor]:
    """The states of the default generators from which work on those tensors may draw."""
    generators = {default_generator, *(default_for(tensor.device) for tensor in tensors)}
    return {generator: generator.get_state() for generator in generators}


@contextmanager
def rewound(states: dict[Generator, Tensor]) -> Iterator[None]:
    """A block that draws from those states, and then leaves the generators as it found them."""
    with ExitStack() as undo:
        for generator, state in states.items():
            undo.callback(generator.set_state, generator.get_state())
            generator.set_state(state)
        yield


def fork_rng(
    devices: Iterable[DeviceLike] | None = None, enabled: bool = True, *, device_type: str = "cuda"
) -> AbstractContextManager[None]:
    """A block that leaves the default generators as it found them: the CPU's, and those GPUs'."""
    if devices is None:
        devices = range(runtime.device_count() if device_type == "cuda" else 0)
    places = ["cpu", *(devices if device_type != "cpu" else ())] if enabled else []
    return _restoring([arrays.resolve_device(place) for place in places])


@contextmanager
def _restoring(places: list[devices.device]) -> Iterator[None]:
    states = {place: default_for(place).get_state() for place in places}
    try:
        yield
    finally:
        for place, state in states.items():  # seeding gives a GPU a new generator
            default_for(place).set_state(state)
