import dataclasses
import re
from xml.etree import ElementTree

import pytest

import minifw
from minifw import nn


def rows(table):
    return [re.split(r"\s{2,}", line.strip()) for line in str(table).splitlines()[2:-2]]


def test_layers_shapes_and_counts():
    features = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU())
    model = nn.Sequential(features, nn.Flatten(), nn.Linear(144, 10))
    table = minifw.summary(model, minifw.zeros(2, 1, 8, 8))
    assert rows(table) == [
        ["(model)", "Sequential", "[2, 10]"],
        ["0", "Sequential", "[2, 4, 6, 6]"],
        ["0.0", "Conv2d", "[2, 4, 6, 6]", "40"],
        ["0.1", "ReLU", "[2, 4, 6, 6]"],
        ["1", "Flatten", "[2, 144]"],
        ["2", "Linear", "[2, 10]", "1,450"],
    ]
    assert str(table).endswith("1,490 parameters, 1,490 trainable, 0.01 MB")


def test_shared_frozen_repeated_and_unused_layers():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(2, 2), nn.Linear(2, 2)
            self.second.weight = self.first.weight
            self.spare = nn.Linear(2, 1).requires_grad_(False)

        def forward(self, x, y, *, scale):
            return {"both": (self.first(self.first(x)) * scale, self.second(y)), "none": None}

    table = minifw.summary(Model(), (minifw.zeros(3, 2), minifw.zeros(2)), scale=2)
    assert rows(table) == [
        ["(model)", "Model", "[3, 2], [2]"],
        ["first", "Linear", "[3, 2] (last of 2 calls)", "6"],
        ["second", "Linear", "[2]", "2 (partly shared)"],
        ["spare", "Linear", "(not called)", "3 (frozen)"],
    ]
    assert "11 parameters, 8 trainable" in str(table)


@pytest.mark.parametrize("width", [3, 4])
def test_the_model_and_the_generator_are_left_as_they_were_even_after_an_error(width):
    class Noise(nn.Module):
        def forward(self, x):
            return x + minifw.rand(())

    model = nn.Sequential(Noise(), nn.BatchNorm1d(3), nn.Dropout().eval())
    state = minifw.get_rng_state()
    if width == 3:
        minifw.summary(model, minifw.ones(2, width))
    else:
        with pytest.raises(RuntimeError):
            minifw.summary(model, minifw.ones(2, width))
    assert [module.training for module in model.modules()] == [True, True, True, False]
    assert model[1].num_batches_tracked == 0
    assert not any(module._hooked for module in model.modules())
    assert minifw.equal(minifw.get_rng_state(), state)


def test_what_a_forward_pass_changes_is_undone():
    class Restless(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.seen = nn.Embedding(4, 2, max_norm=0.1), []
            self.calls = nn.Buffer(minifw.zeros(()))

        def forward(self, x):
            self.calls += 1
            self.seen.append(x)
            self.late = nn.Linear(2, 1)
            return self.late(self.table(x.add_(1)))

    model, x = Restless(), minifw.tensor([1])
    weight = model.table.weight
    values, loss = weight.tolist(), weight.square().sum()
    assert rows(minifw.summary(model, x))[-1] == ["late", "Linear", "3"]
    assert model.table.weight is weight
    assert (weight.tolist(), model.calls.item(), model.seen, x.item()) == (values, 0, [], 1)
    assert not hasattr(model, "late")
    loss.backward()  # no version has moved


def test_a_model_that_differentiates_and_takes_keywords_and_gives_a_dataclass():
    @dataclasses.dataclass
    class Result:
        slope: minifw.Tensor

    class Slope(nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = nn.ParameterList([nn.Parameter(minifw.ones(2))])

        def forward(self, *, t):
            return Result(*minifw.autograd.grad((t.requires_grad_() * self.weights[0]).sum(), t))

    table = minifw.summary(Slope(), t=minifw.ones(3, 2))
    assert rows(table) == [["(model)", "Slope", "[3, 2]"], ["weights", "ParameterList", "2"]]


def test_a_shape_in_place_of_an_example_is_explained():
    with pytest.raises(TypeError) as caught:
        minifw.summary(nn.Linear(2, 3), (1, 2))
    assert "not a shape" in caught.value.__notes__[-1]


def test_names_are_escaped():
    model = nn.Sequential()
    model.add_module("<script>&\n\x1b[2J", nn.ReLU())
    table = minifw.summary(model, minifw.zeros(1))
    page = ElementTree.fromstring(f"<div>{table._repr_html_()}</div>")
    assert page.find(".//script") is None
    assert r"  <script>&\n\x1b[2J" in [cell.text for cell in page.iter("td")]
    assert rows(table)[1][0] == r"<script>&\n\x1b[2J"


def test_only_a_module_will_do():
    with pytest.raises(TypeError, match="expected a Module, but got function"):
        minifw.summary(minifw.relu, minifw.zeros(1))
