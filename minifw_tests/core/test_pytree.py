"""Trees of containers, against PyTorch's."""

import dataclasses
from collections import OrderedDict, defaultdict, deque, namedtuple

import pytest

import minifw as fw
from minifw.core import pytree

Point = namedtuple("Point", "x y")
TREES = [
    None,
    [],
    [1, (2, None), {"b": 1, "a": []}],
    Point(1, [2, "text"]),
    OrderedDict(b=1, a=(2,)),
    defaultdict(list, b=1, a=2),
    deque([1, [2, 3]], 3),
]


@pytest.fixture
def theirs(torch):
    return torch.utils._pytree


@pytest.mark.oracle
@pytest.mark.parametrize("tree", TREES, ids=repr)
def test_each_kind_of_branch(theirs, tree):
    def findings(module):
        leaves, spec = module.tree_flatten(tree)
        return [
            (leaves, spec, spec.num_leaves, spec.num_children, spec.is_leaf(), spec.children()),
            module.tree_unflatten(leaves, spec),
            module.tree_flatten_with_path(tree),
            module.tree_map(lambda a, b: (a, b), tree, tree),
            module.tree_map_with_path(lambda path, _: module.keystr(path), tree),
            module.tree_map_only(int | float, str, tree),
            module.tree_leaves(tree, lambda x: isinstance(x, tuple)),
            (module.tree_all(bool, tree), module.tree_any_only(str, bool, tree)),
            module._broadcast_to_and_flatten(0, spec),
        ]

    assert repr(findings(pytree)) == repr(findings(theirs))


def test_sizes_and_results_are_branches():
    assert pytree.tree_map(str, fw.Size([1, 2])) == ("1", "2")
    assert pytree.tree_map(fw.neg, fw.ones(2).max(0)).values == -1


def test_structures_compare_and_hash():
    specs = [pytree.tree_structure(x) for x in ({"a": 1}, {"a": 2}, {"b": 1}, {"a": [1]})]
    assert len(set(specs)) == 3
    assert specs[0] == pytree.TreeSpec(dict, ["a"], [pytree.LeafSpec()])


def test_dicts_are_matched_by_key():
    tree = {"a": 1, "b": [2, 3]}
    assert pytree.tree_map(max, tree, OrderedDict(b=[0, 5], a=4)) == {"a": 4, "b": [2, 5]}
    spec = pytree.tree_structure(tree)
    assert pytree._broadcast_to_and_flatten({"b": None, "a": 0}, spec) == [0, None, None]


@pytest.mark.parametrize("other", [({"a": 1},), [{"b": 1}], [{"a": 1}, 2], [Point(1, 2)]])
def test_trees_that_differ(other):
    tree = [{"a": 1}]
    with pytest.raises(ValueError, match="the trees differ"):
        pytree.tree_map_(max, tree, other)
    assert pytree._broadcast_to_and_flatten(other, pytree.tree_structure(tree)) is None


def test_the_wrong_number_of_leaves():
    with pytest.raises(ValueError, match="got 1 leaves for 2"):
        pytree.tree_unflatten([1], pytree.tree_structure([1, 2]))


def test_a_registered_class():
    class Box(list):
        pass

    assert pytree.tree_is_leaf(Box())
    functions = (lambda box: (list(box), None), lambda items, _: Box(items))
    pytree.register_pytree_node(Box, *functions)
    assert type(pytree.tree_map(str, Box([1]))) is Box
    with pytest.raises(ValueError, match="already registered"):
        pytree.register_pytree_node(Box, *functions)
    with pytest.raises(ValueError, match="flatten_with_keys_fn"):
        pytree.tree_leaves_with_path(Box())


@pytest.mark.oracle
@pytest.mark.parametrize("options", [{}, {"field_names": ["a", "b"], "drop_field_names": ["c"]}])
def test_a_registered_dataclass(theirs, options):
    record = dataclasses.make_dataclass("Record", ["a", "b", ("c", int, 7)])
    found = []
    for module in pytree, theirs:
        module.register_dataclass(record, **options)
        tree = record([1], None, 3)
        found.append(repr((module.tree_leaves_with_path(tree), module.tree_map(str, tree))))
    assert found[0] == found[1]
