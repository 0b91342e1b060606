"""One model on several ranks, each of which trains it on its share of a batch."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from minifw import distributed
from minifw._tensor import Tensor
from minifw.autograd.accumulation import RunsLast
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import tensors_in
from minifw.backends.arrays import resolve_device
from minifw.core import devices
from minifw.core.temporary import swapped
from minifw.distributed.collectives import gather_objects
from minifw.distributed.membership import ProcessGroup, world
from minifw.distributed.sending import packed, unpack
from minifw.nn.embedding import Embedding
from minifw.nn.module import Module
from minifw.nn.parallel.data_parallel import call_on_own_device

if TYPE_CHECKING:
    from minifw.distributed.averaging import Averager

_NAME = "DistributedDataParallel"


class DistributedDataParallel(Module):
    """Wraps `module` so that after `backward`, each rank has the average of all ranks' gradients.

    The ranks are those of `process_group`, by default all, and rank 0 is the first of them.
    All ranks start from rank 0's parameters and buffers. With `broadcast_buffers`, a forward pass
    that follows a training step gets its buffers again, so a rank by itself should call `module`.
    Parameters may be tied, frozen, sparse, or unused on some ranks, so `find_unused_parameters` is
    only a hint, as are the two settings after it. `device_ids` names the GPU that the module is on.
    It gets the rank's whole input, so there is nothing to split along `dim`.
    """

    _group: ProcessGroup | None = None  # None for all ranks, so that such a model can be pickled

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[devices.DeviceLike] | None = None,
        output_device: devices.DeviceLike | None = None,
        dim: int = 0,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        if world(_NAME, process_group) is not world(_NAME):
            self._group = process_group
        self.module, self.device_ids = module, list(device_ids or ())
        self.output_device, self.dim, self.broadcast_buffers = output_device, dim, broadcast_buffers
        self.bucket_bytes_cap = (25 if bucket_cap_mb is None else bucket_cap_mb) * 2**20
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.require_backward_grad_sync = True
        self._watched: set[int] = set()
        self._expects_backward, self._buffers_may_differ = False, True
        self._check_devices()
        params, buffers = self._shared("parameter"), self._shared("buffer")
        _check_same_on_all_ranks({"parameter": params, "buffer": buffers}, self._group)
        self._averager: Averager | None = self._make_averager()
        if init_sync:
            _take_from_rank_0(
                [*params.values(), *(buffers.values() if broadcast_buffers else ())], self._group
            )

    def __getstate__(self) -> dict[str, Any]:
        """A copy makes its own line to the other ranks, if it is ever trained."""
        return vars(self) | {"_averager": None, "_watched": set(), "_expects_backward": False}

    @property
    def device(self) -> devices.device:
        """Where the first parameter is."""
        return next(self.module.parameters()).device

    @property
    def process_group(self) -> ProcessGroup:
        """The ranks that train the model together."""
        return world(_NAME, self._group)

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Passes that begin in this block only add to the rank's own gradients.

        The next one outside it averages what has been added up.
        """
        with swapped(self, "require_backward_grad_sync", False):
            yield

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self._averager and self._averager.unfinished and thread.epilogues is None:
            self._averager.unfinished.abandon()
        if self._buffers_may_differ and self.broadcast_buffers:
            self._share_buffers()
        averages = self._buffers_may_differ = thread.recording and self.require_backward_grad_sync
        if thread.recording:
            self._expects_backward = averages
        if averages:
            self._watch_parameters()
        output = call_on_own_device(self, inputs, kwargs)
        # This serves a second backward pass, and a rank that has used no parameter at all.
        for tensor in tensors_in(output) if averages else ():
            if tensor.grad_fn is not None:
                tensor.register_hook(functools.partial(_note, weakref.ref(self), None))
        return output

    def _get_ddp_logging_data(self) -> dict[str, Any]:
        """Trainers look here for advice on the settings that are only hints, so there is none."""
        return {}

    def _check_devices(self) -> None:
        if len(self.device_ids) > 1:
            raise ValueError(f"{_NAME}: a rank has one device, but got {self.device_ids}")
        places = {param.device for param in self.module.parameters()}
        named = {"device_ids": self.device_ids[0]} if self.device_ids else {}
        if places == {devices.CPU}:
            self.output_device = self.output_device or None  # PyTorch lets a 0 pass
            named |= {"output_device": self.output_device} if self.output_device else {}
        for name, given in named.items():
            # Without a GPU, "cuda" cannot be resolved.
            device = devices.device(given) if devices.CPU in places else resolve_device(given)
            if places - {device}:
                raise ValueError(
                    f"{_NAME}: {name} names {device}, but the module is on "
                    f"{' and '.join(sorted(map(str, places)))}; move it there, or pass None"
                )

    def _shared(self, kind: str) -> dict[str, Tensor]:
        """The parameters or the buffers, by name, but for those that the module keeps to itself."""
        own = getattr(self.module, "_ddp_params_and_buffers_to_ignore", ())
        return {name: x for name, x in getattr(self.module, f"named_{kind}s")() if name not in own}

    def _share_buffers(self) -> None:
        if buffers := self._shared("buffer"):
            step = f"a forward pass of a {_NAME} with buffers (one rank alone calls model.module)"
            self.process_group._channel.announce(step)()
            _take_from_rank_0(list(buffers.values()), self._group)

    def _make_averager(self) -> Averager:
        from minifw.distributed.averaging import Averager  # importing it starts MPI

        name = f"{_NAME} number {next(self.process_group._serial_numbers)}"
        return Averager(name, self.process_group, self.bucket_bytes_cap)

    def _watch_parameters(self) -> None:
        averager = self._averager = self._averager or self._make_averager()
        if not self._watched:  # the averager may hold copies, which `summary` has run it on
            params = averager.params = list(self._shared("parameter").values())
            tables = {m.weight for m in self.modules() if isinstance(m, Embedding) and m.sparse}
            dense = {k for k, p in enumerate(params) if p.requires_grad and p not in tables}
            averager.buckets = averager.into_buckets(dense)
        for position, param in enumerate(averager.params):
            if position not in self._watched and param.requires_grad:  # it may have been frozen
                hook = RunsLast(_note, weakref.ref(self), position)
                param.register_post_accumulate_grad_hook(hook)
                self._watched.add(position)


def _note(reference: weakref.ref[DistributedDataParallel], position: int | None, _: Tensor) -> None:
    """The backward pass has reached a parameter, or with None an output."""
    from minifw.distributed.averaging import Round

    model, epilogues = reference(), thread.epilogues
    if model is None or model._averager is None or epilogues is None:  # as in `autograd.grad`
        return
    if model not in epilogues and (model._expects_backward or position is None):
        model._expects_backward = False
        if model._averager.unfinished:
            model._averager.unfinished.abandon()
        epilogues[model] = Round(model._averager)
    if model in epilogues and position is not None:
        epilogues[model].note(position)


def _check_same_on_all_ranks(
    named: dict[str, dict[str, Tensor]], group: ProcessGroup | None
) -> None:
    own = [
        f"{'frozen ' * (kind == 'parameter' and not x.requires_grad)}{kind} {name!r} of "
        f"{x.dtype._name} {list(x.shape)} on {x.device.type}"
        for kind, tensors in named.items()
        for name, x in tensors.items()
    ]
    first, *others = gather_objects(f"the start of a {_NAME}", own, group)
    for rank, other in enumerate(others, 1):
        for expected, found in itertools.zip_longest(first, other, fillvalue="nothing more"):
            if expected != found:
                raise RuntimeError(
                    f"{_NAME}: the models differ; rank 0 has {expected}, but rank {rank} {found}"
                )


def sync_module_states(
    module: Module,
    process_group: ProcessGroup | None,
    broadcast_bucket_size: int,
    src: int,
    params_and_buffers_to_ignore: Container[str],
) -> None:
    """Give a module that is not wrapped the state of rank 0's. The bucket size is only a hint."""
    if src != 0:
        raise NotImplementedError(f"sync_module_states: src must be 0, not {src}")
    named = *module.named_parameters(), *module.named_buffers()
    shared = [tensor for name, tensor in named if name not in params_and_buffers_to_ignore]
    _take_from_rank_0(shared, process_group)


def _take_from_rank_0(tensors: list[Tensor], group: ProcessGroup | None) -> None:
    """It goes unseen by any tape, which may well hold a buffer that is constant."""
    groups: dict[Any, list[Any]] = {}
    for tensor in tensors:
        groups.setdefault((tensor.dtype, tensor.device), []).append(tensor.data)
    for alike in groups.values():
        distributed.broadcast(flat := packed(_NAME, alike), group=group, group_src=0)
        if distributed.get_rank(group):
            unpack(flat, alike)
