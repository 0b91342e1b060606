"""Pruning."""

import importlib

import pytest

import minifw
from minifw import nn
from minifw.nn.utils import prune
from minifw_tests.comparing import assert_agree


def every_other(fw, layer):
    class EveryOther(fw.nn.utils.prune.BasePruningMethod):
        PRUNING_TYPE = "unstructured"

        def compute_mask(self, t, default_mask):
            mask = default_mask.clone()
            mask.view(-1)[::2] = 0
            return mask

    EveryOther.apply(layer, "weight")


def by(name, *args):
    return lambda fw, layer: getattr(fw.nn.utils.prune, name)(layer, "weight", *args)


WAYS = {
    "identity": by("identity"),
    "random": by("random_unstructured", 0.3),
    "least": by("l1_unstructured", 7),
    "random slices": by("random_structured", 1, 0),
    "least slices": by("ln_structured", 0.3, 1, -3),
    "scores": lambda fw, layer: by("l1_unstructured", 0.5, fw.rand(4, 5, 2, 2))(fw, layer),
    "mask": lambda fw, layer: by("custom_from_mask", fw.rand(4, 5, 2, 2) > 0.3)(fw, layer),
    "own": every_other,
    "global": lambda fw, layer: fw.nn.utils.prune.global_unstructured(
        [(layer, "weight"), (layer, "bias")], fw.nn.utils.prune.L1Unstructured, amount=0.4
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_pruning_twice_training_and_removing_match_pytorch(torch, way):
    def program(fw):
        layer, tools = (
            fw.nn.Conv2d(5, 4, 2),
            importlib.import_module(f"{fw.__name__}.nn.utils.prune"),
        )
        optimizer, results = fw.optim.SGD(layer.parameters(), 0.1), [tools.is_pruned(layer)]
        for _ in range(2):
            WAYS[way](fw, layer)
            layer(fw.rand(1, 5, 3, 3)).mean().backward()
            optimizer.step()
            results += [list(layer.state_dict()), layer.weight_mask, layer.weight]
        results += [len(next(iter(layer._forward_pre_hooks.values()))), tools.is_pruned(layer)]
        return results, tools.remove(layer, "weight").state_dict(), tools.is_pruned(layer)

    assert_agree(torch, program, 1e-6)


def test_a_method_prunes_any_tensor():
    assert prune.L1Unstructured(2).prune(minifw.tensor([3.0, -1, -4, 2])).tolist() == [3, 0, -4, 0]


@pytest.mark.parametrize(
    ("function", "args", "error", "message"),
    [
        (prune.l1_unstructured, ("weight", 7), ValueError, "more than the 6"),
        (prune.l1_unstructured, ("weight", 1.5), ValueError, "share in"),
        (prune.l1_unstructured, ("weight", "1"), TypeError, "int or a float"),
        (prune.random_structured, ("bias", 1, 0), ValueError, "2 or more axes"),
        (prune.custom_from_mask, ("weight", minifw.ones(2)), AssertionError, "has shape"),
        (prune.remove, ("weight",), ValueError, "not been pruned"),
    ],
)
def test_a_refusal_changes_nothing(function, args, error, message):
    layer = nn.Linear(2, 3)
    with pytest.raises(error, match=message):
        function(layer, *args)
    assert (list(layer.state_dict()), prune.is_pruned(layer)) == (["weight", "bias"], False)


@pytest.mark.cuda
def test_pruning_on_a_gpu():
    layer = nn.Linear(4, 4).cuda()
    prune.random_structured(layer, "weight", 1, 0)
    prune.l1_unstructured(layer, "weight", 2)
    assert (layer.weight == 0).sum().item() == 6
