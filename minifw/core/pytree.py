"""Trees of containers, taken apart into their leaves and a structure, and put together again.

This is PyTorch's `utils._pytree`. A branch is a value whose exact type is registered, or a named
tuple. Anything else is a leaf: None, and a subclass of `dict`, too. `trees.py` is the looser walk,
which enters whatever it can and keeps no structure.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Iterable, Iterator
from types import UnionType
from typing import Any, NamedTuple, Union, get_origin

from minifw.core.layout import Size

PyTree = Any
Context = Any  # what it takes to rebuild a branch, besides its children: a dict's keys, say
KeyPath = tuple[Any, ...]
_IsLeaf = Callable[[PyTree], bool] | None
_Function = Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    """A step of a path, to the item at a position."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx}]"


@dataclasses.dataclass(frozen=True)
class MappingKey:
    """A step of a path, to the item under a key."""

    key: Any

    def __str__(self) -> str:
        return f"[{self.key!r}]"


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    """A step of a path, to an attribute."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"


def keystr(kp: KeyPath) -> str:
    """A path as Python would spell it, such as `[0]['loss'].values`."""
    return "".join(map(str, kp))


class NodeDef(NamedTuple):
    """How one type of branch is taken apart and rebuilt."""

    type: Any
    flatten_fn: _Function
    unflatten_fn: _Function
    flatten_with_keys_fn: _Function | None


SUPPORTED_NODES: dict[Any, NodeDef] = {}


def register_pytree_node(
    cls: Any,
    flatten_fn: _Function,
    unflatten_fn: _Function,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: _Function | None = None,
    from_dumpable_context: _Function | None = None,
    flatten_with_keys_fn: _Function | None = None,
) -> None:
    """Make a type a branch.

    `flatten_fn(branch)` gives `(children, context)`, which `unflatten_fn` takes. For paths,
    `flatten_with_keys_fn` gives each child as `(key, child)`. The rest are hints for exporters.
    """
    if cls in SUPPORTED_NODES:
        raise ValueError(f"register_pytree_node: {cls} is already registered")
    SUPPORTED_NODES[cls] = NodeDef(cls, flatten_fn, unflatten_fn, flatten_with_keys_fn)


_register_pytree_node = register_pytree_node


def _register(cls: Any, flatten: _Function, unflatten: _Function, keys: _Function) -> None:
    """Register a type for which `keys(context)` gives the steps to the children."""

    def with_keys(branch: Any) -> tuple[list[Any], Context]:
        children, context = flatten(branch)
        return list(zip(keys(context), children, strict=False)), context

    register_pytree_node(cls, flatten, unflatten, flatten_with_keys_fn=with_keys)


def register_dataclass(
    cls: type,
    *,
    field_names: list[str] | None = None,
    drop_field_names: list[str] | None = None,
    serialized_type_name: str | None = None,
) -> None:
    """Make a dataclass a branch, or any class whose constructor takes `field_names` as keywords.

    A field that holds None is no child. Those in `drop_field_names` get their defaults back.
    """
    given = field_names or [field.name for field in dataclasses.fields(cls) if field.init]
    names = [name for name in given if name not in (drop_field_names or ())]

    def flatten(branch: Any) -> tuple[list[Any], Context]:
        kept = [name for name in names if getattr(branch, name) is not None]
        empty = [name for name in names if name not in kept]
        return [getattr(branch, name) for name in kept], [kept, empty]

    def unflatten(children: Iterable[Any], context: Context) -> Any:
        return cls(**_dict_unflatten(children, context[0]), **dict.fromkeys(context[1]))

    _register(cls, flatten, unflatten, lambda context: map(GetAttrKey, context[0]))


def _dict_flatten(d: dict[Any, Any]) -> tuple[list[Any], Context]:
    return list(d.values()), list(d)


def _dict_flatten_with_keys(d: dict[Any, Any]) -> tuple[list[Any], Context]:
    return [(MappingKey(key), value) for key, value in d.items()], list(d)


def _dict_unflatten(values: Iterable[Any], context: Context) -> dict[Any, Any]:
    return dict(zip(context, values, strict=True))


def _positions(context: Context) -> Iterator[SequenceKey]:
    return map(SequenceKey, itertools.count())


for _row in (
    (tuple, lambda x: (list(x), None), lambda items, _: tuple(items), _positions),
    (list, lambda x: (list(x), None), lambda items, _: list(items), _positions),
    # It comes back as a plain tuple, since its new items need not be sizes.
    (Size, lambda x: (list(x), None), lambda items, _: tuple(items), _positions),
    (deque, lambda x: (list(x), x.maxlen), deque, _positions),
    (dict, _dict_flatten, _dict_unflatten, lambda keys: map(MappingKey, keys)),
    (
        OrderedDict,
        _dict_flatten,
        lambda items, keys: OrderedDict(_dict_unflatten(items, keys)),
        lambda keys: map(MappingKey, keys),
    ),
    (
        defaultdict,
        lambda x: (list(x.values()), [x.default_factory, list(x)]),
        lambda items, context: defaultdict(context[0], _dict_unflatten(items, context[1])),
        lambda context: map(MappingKey, context[1]),
    ),
    (
        namedtuple,
        lambda x: (list(x), type(x)),
        lambda items, cls: cls(*items),
        lambda cls: map(GetAttrKey, cls._fields),
    ),
):
    _register(*_row)


def _get_node_type(tree: PyTree) -> Any:
    """Named tuples share one entry of `SUPPORTED_NODES`, unless their class has its own."""
    is_named = isinstance(tree, tuple) and hasattr(tree, "_fields")
    return namedtuple if is_named and type(tree) not in SUPPORTED_NODES else type(tree)


@dataclasses.dataclass(frozen=True)
class TreeSpec:
    """The structure of a tree: all of it but the leaves."""

    type: Any
    context: Context = dataclasses.field(hash=False)  # it may be a list
    children_specs: list[TreeSpec] = dataclasses.field(hash=False)

    def __repr__(self) -> str:
        if self.is_leaf():
            return "*"
        children = ",\n".join(map(repr, self.children_specs)).replace("\n", "\n  ")
        return f"TreeSpec({self.type.__name__}, {self.context}, [{children}])"

    @functools.cached_property
    def num_leaves(self) -> int:
        """How many leaves the whole tree has."""
        return 1 if self.is_leaf() else sum(child.num_leaves for child in self.children_specs)

    @functools.cached_property
    def num_nodes(self) -> int:
        """How many leaves and branches the whole tree has."""
        return 1 + sum(child.num_nodes for child in self.children_specs)

    @property
    def num_children(self) -> int:
        """How many children the root has."""
        return len(self.children_specs)

    def is_leaf(self) -> bool:
        """Whether the tree is a single leaf."""
        return self.type is None

    def children(self) -> list[TreeSpec]:
        """The structures of the root's children."""
        return list(self.children_specs)

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        """The tree that has this structure and those leaves."""
        if len(leaves := list(leaves)) != self.num_leaves:
            raise ValueError(f"unflatten: got {len(leaves)} leaves for {self.num_leaves} in {self}")
        return self._filled(iter(leaves))

    def _filled(self, leaves: Iterator[Any]) -> PyTree:
        if self.is_leaf():
            return next(leaves)
        children = [child._filled(leaves) for child in self.children_specs]
        return SUPPORTED_NODES[self.type].unflatten_fn(children, self.context)

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """What a tree holds where this structure has its leaves. The tree may go deeper."""
        if self.is_leaf():
            return [tree]
        return [part for spec, child in self._paired(tree) for part in spec.flatten_up_to(child)]

    def _paired(self, tree: PyTree) -> Iterator[tuple[TreeSpec, PyTree]]:
        """The root's children with those of the tree. All kinds of dict match, in any order."""
        kind = _get_node_type(tree)
        if {kind, self.type} <= {dict, OrderedDict, defaultdict}:
            keys = self.context[1] if self.type is defaultdict else self.context
            if tree.keys() != set(keys):
                raise ValueError(f"the trees differ: expected keys {keys}, but got {list(tree)}")
            return zip(self.children_specs, [tree[key] for key in keys], strict=True)
        if kind is self.type:
            children, context = SUPPORTED_NODES[kind].flatten_fn(tree)
            if len(children) == self.num_children and (kind is deque or context == self.context):
                return zip(self.children_specs, children, strict=True)
        raise ValueError(f"the trees differ: expected {self}, but got {tree_structure(tree)}")


class LeafSpec(TreeSpec):
    """The structure of a tree that is a single leaf."""

    def __init__(self) -> None:
        super().__init__(None, None, [])


def tree_is_leaf(tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Whether a value is a leaf. Here and below, `is_leaf` can declare a branch to be one."""
    return bool(is_leaf and is_leaf(tree)) or _get_node_type(tree) not in SUPPORTED_NODES


def tree_flatten(tree: PyTree, is_leaf: _IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves, depth first, and the structure."""
    if tree_is_leaf(tree, is_leaf):
        return [tree], LeafSpec()
    node = SUPPORTED_NODES[_get_node_type(tree)]
    children, context = node.flatten_fn(tree)
    parts = [tree_flatten(child, is_leaf) for child in children]
    structure = TreeSpec(node.type, context, [spec for _, spec in parts])
    return [leaf for leaves, _ in parts for leaf in leaves], structure


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """The inverse of `tree_flatten`."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"tree_unflatten: expected a TreeSpec, not {type(treespec).__name__}")
    return treespec.unflatten(leaves)


def tree_leaves(tree: PyTree, is_leaf: _IsLeaf = None) -> list[Any]:
    """The leaves, depth first."""
    return tree_flatten(tree, is_leaf)[0]


def tree_iter(tree: PyTree, is_leaf: _IsLeaf = None) -> Iterator[Any]:
    """An iterator over the leaves."""
    return iter(tree_leaves(tree, is_leaf))


def tree_structure(tree: PyTree, is_leaf: _IsLeaf = None) -> TreeSpec:
    """The structure."""
    return tree_flatten(tree, is_leaf)[1]


def tree_map(func: _Function, tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """A tree of `func(leaf, *others)`, where the others are what `rests` hold in that place."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(map(func, leaves, *map(spec.flatten_up_to, rests)))


def tree_map_(func: _Function, tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """Call `func` as `tree_map` does, for its effects, and return the tree itself."""
    leaves, spec = tree_flatten(tree, is_leaf)
    list(map(func, leaves, *map(spec.flatten_up_to, rests)))
    return tree


def tree_map_only(kind: Any, /, func: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> PyTree:
    """Map the leaves of some type or types, or those that a predicate accepts. Keep the others."""
    are_types = isinstance(kind, type | tuple) or get_origin(kind) in (Union, UnionType)
    wanted = (lambda leaf: isinstance(leaf, kind)) if are_types else kind
    return tree_map(lambda leaf: func(leaf) if wanted(leaf) else leaf, tree, is_leaf=is_leaf)


def tree_all(pred: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Whether `pred` holds for every leaf."""
    return tree_all_only(object, pred, tree, is_leaf)


def tree_any(pred: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Whether `pred` holds for some leaf."""
    return tree_any_only(object, pred, tree, is_leaf)


def tree_all_only(kind: Any, /, pred: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Whether `pred` holds for every leaf of some type or types."""
    return all(pred(leaf) for leaf in tree_leaves(tree, is_leaf) if isinstance(leaf, kind))


def tree_any_only(kind: Any, /, pred: _Function, tree: PyTree, is_leaf: _IsLeaf = None) -> bool:
    """Whether `pred` holds for some leaf of some type or types."""
    return any(pred(leaf) for leaf in tree_leaves(tree, is_leaf) if isinstance(leaf, kind))


def tree_leaves_with_path(tree: PyTree, is_leaf: _IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    """Each leaf as `(path, leaf)`."""
    if tree_is_leaf(tree, is_leaf):
        return [((), tree)]
    if (with_keys := SUPPORTED_NODES[_get_node_type(tree)].flatten_with_keys_fn) is None:
        raise ValueError(f"{type(tree)} has no paths: register it with a flatten_with_keys_fn")
    return [
        ((key, *path), leaf)
        for key, child in with_keys(tree)[0]
        for path, leaf in tree_leaves_with_path(child, is_leaf)
    ]


def tree_flatten_with_path(
    tree: PyTree, is_leaf: _IsLeaf = None
) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    """Each leaf as `(path, leaf)`, and the structure."""
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def tree_map_with_path(
    func: _Function, tree: PyTree, *rests: PyTree, is_leaf: _IsLeaf = None
) -> PyTree:
    """As `tree_map`, with `func(path, leaf, *others)`."""
    paths = (path for path, _ in tree_leaves_with_path(tree, is_leaf))
    return tree_map(lambda *leaves: func(next(paths), *leaves), tree, *rests, is_leaf=is_leaf)


def _broadcast_to_and_flatten(
    tree: PyTree, treespec: TreeSpec, is_leaf: _IsLeaf = None
) -> list[Any] | None:
    """For each leaf of the structure, the leaf of `tree` at or above it. None if they differ."""
    if tree_is_leaf(tree, is_leaf):
        return [tree] * treespec.num_leaves
    try:
        pairs = treespec._paired(tree)
    except ValueError:
        return None
    parts: list[Any] = [_broadcast_to_and_flatten(child, spec, is_leaf) for spec, child in pairs]
    return None if None in parts else list(itertools.chain(*parts))
