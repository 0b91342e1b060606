"""The graph of a model: the ops of one forward pass, within the modules that ran them."""

from __future__ import annotations

from typing import Any

from tensorboard.compat.proto.graph_pb2 import GraphDef

from minifw._tensor import Tensor
from minifw.autograd.grad_mode import no_grad
from minifw.autograd.graph import tensors_in
from minifw.autograd.op import Op
from minifw.inspection.layers import rehearsal
from minifw.inspection.scopes import ScopedMode
from minifw.nn import Module


class _Tracer(ScopedMode):
    def __init__(self, model: Module) -> None:
        super().__init__(model)
        self.graph = GraphDef(versions={"producer": 22})
        # For each tensor's id: the node that gave it, and the tensor, so that the id stays its own.
        self._sources: dict[int, tuple[str, Tensor]] = {}

    def add(self, name: str, kind: str, inputs: Any, outputs: Any) -> None:
        """Add a node. Tensors from no other node are constants, and are left out."""
        sources = [self._sources[id(x)][0] for x in tensors_in(inputs) if id(x) in self._sources]
        node = self.graph.node.add(name=name, op=kind, input=sources)
        for k, tensor in enumerate(tensors_in(outputs)):
            node.attr["_output_shapes"].list.shape.add(dim=[{"size": n} for n in tensor.shape])
            self._sources[id(tensor)] = f"{name}:{k}".removesuffix(":0"), tensor

    def op(self, op: type[Op], args: tuple[Any, ...]) -> Any:
        if (result := op.apply(*args)) is not NotImplemented:  # a fused op may decline
            place, title = "".join(self.scope[-1:]).replace(".", "/"), op.title(args)
            written = op.targets(args) or result
            self.add(f"{place}/{title}_{len(self.graph.node)}", title, args, written)
        return result


def graph_of(model: Module, example: Any, strict: bool) -> GraphDef:
    """The graph for an input, or for a tuple or a list of them."""
    inputs = example if isinstance(example, (tuple, list)) else () if example is None else [example]
    with rehearsal("add_graph", model, list(inputs)) as copies, no_grad():
        tracer = _Tracer(model)
        for k, tensor in enumerate(tensors_in(copies)):
            tracer.add(f"input/{k}", "Input", (), tensor)
        for path, tensor in (*model.named_parameters(), *model.named_buffers()):
            name = f"{type(model).__name__}.{path}".replace(".", "/")
            tracer.add(name, type(tensor).__name__, (), tensor)
        with tracer:
            output = model(*copies)
    if strict and isinstance(output, dict):
        raise RuntimeError(
            "add_graph: the model returns a dict, which needs use_strict_trace=False"
        )
    for k, tensor in enumerate(tensors_in(output)):
        tracer.add(f"output/{k}", "Output", tensor, ())
    return tracer.graph
