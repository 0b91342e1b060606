import itertools
import re
from xml.etree import ElementTree

import pytest

import minifw
from minifw import draw_graph, nn
from minifw.autograd import Function

SVG = "{http://www.w3.org/2000/svg}"


def leaf(*shape):
    return minifw.ones(shape, requires_grad=True)


def test_the_three_texts():
    x = leaf(3)
    y = x * x.sin()
    graph = draw_graph(y, {"x": x, "y": y, "other": 1})
    assert repr(graph).splitlines() == [
        "%0   x  float32 [3]",
        "%1   Sin(%0)  float32 [3]",
        "%2   y = Mul(%0, %1)  float32 [3]",
    ]
    assert re.findall(r"n\d -> n\d", graph.to_dot()) == ["n2 -> n0", "n1 -> n0", "n2 -> n1"]
    assert r'n1 [label="Sin\nfloat32 [3]"' in graph.to_dot()
    assert graph.to_mermaid().splitlines()[2:] == [
        '  n1["Sin<br>float32 [3]"]',
        '  n2["x<br>float32 [3]"]',
        *("  n2 --> n0", "  n1 --> n0", "  n2 --> n1"),
    ]


def test_a_model_names_its_parameters_and_drawing_leaves_the_tape_usable():
    model = nn.Sequential(nn.Linear(2, 3))
    loss = model(minifw.ones(4, 2)).sum()
    assert "0.weight  float32 [3, 2]" in repr(draw_graph(loss, model))
    loss.backward()
    assert model[0].bias.grad.tolist() == [4, 4, 4]
    assert "0.bias" in repr(draw_graph(loss, model.named_parameters()))
    assert "model.0.bias" in repr(draw_graph(loss, locals()))


def test_a_users_function_and_a_write_through_a_view():
    class Pair(Function):
        @staticmethod
        def forward(ctx, x):
            return x + 1, x - 1

    first, second = Pair.apply(leaf(2))
    first[:1].zero_()
    text = repr(draw_graph([first, second]))
    assert text.count("Pair(%0)") == 2
    assert "output 1: float32 [2]" in text
    assert "WriteThroughView" in text


def test_a_huge_tape_is_capped():
    y = x = leaf(1)
    for _ in range(20_000):
        y = y + x
    lines = repr(draw_graph(y, max_nodes=10)).splitlines()
    assert (len(lines), lines[0]) == (11, "%0   19,991 more")
    assert len(ElementTree.fromstring(draw_graph(y).to_svg()).findall(f"{SVG}rect")) == 102


def test_names_are_escaped():
    name, x = '"];<b>&amp;\\N\n`#1;__a__ _b_', leaf()
    graph, printed = draw_graph(x, {name: x}), name.replace("\n", r"\n")
    assert ElementTree.fromstring(graph._repr_svg_()).find(f"{SVG}text").text == printed
    assert r'label="\"];<b>&amp;amp;\\N\\n`#1;__a__ _b_\nfloat32 []"' in graph.to_dot()
    (label,) = re.findall(r'n0\["(.*)<br>', graph.to_mermaid())
    assert not set(label) & set('"<>&`\\_')
    assert re.sub(r"#(\d+);", lambda match: chr(int(match[1])), label) == printed


def test_boxes_lie_within_the_picture_and_apart():
    block = nn.TransformerEncoderLayer(8, 2, 16)
    picture = ElementTree.fromstring(draw_graph(block(leaf(3, 2, 8)), block).to_svg())
    boxes = [
        [float(box.get(key)) for key in ("x", "y", "width", "height")]
        for box in picture.findall(f"{SVG}rect")[1:]
    ]
    assert len(boxes) > 30
    for x, y, width, height in boxes:
        assert 0 <= x <= float(picture.get("width")) - width
        assert 0 <= y <= float(picture.get("height")) - height
    for left, right in itertools.combinations(sorted(boxes), 2):
        assert left[1] != right[1] or left[0] + left[2] < right[0]


def test_a_tensor_off_the_tape_is_refused():
    with pytest.raises(ValueError, match="requires grad"):
        draw_graph(minifw.ones(1))
