"""The Python operators that take the place of an installed torchvision's compiled ones."""

import itertools
import math

import numpy as np
import pytest

import minifw
from minifw import library
from minifw.compat.vision_ops import ops


@pytest.fixture(autouse=True)
def loaded(monkeypatch):
    monkeypatch.setattr(library, "_OPERATORS", {})
    for name in "_C", "image":
        ops.load_library(f"site-packages/torchvision/{name}.so")


def test_the_extensions_load_under_their_later_names():
    library._OPERATORS.clear()
    ops.load_library("site-packages/torchvision/_C_stable.so")
    assert hasattr(ops.torchvision, "nms")


def test_other_extensions_do_not_load():
    with pytest.raises(OSError, match="cannot run on minifw"):
        ops.load_library("site-packages/torchaudio/_C.so")


def test_other_operators_raise_whatever_their_library_registers():
    library.Library("torchvision", "IMPL").impl("roi_pool", print, "AutocastCPU")
    with pytest.raises(NotImplementedError, match="torchvision::roi_pool is compiled"):
        ops.torchvision.roi_pool(minifw.ones(1))


def test_nms_lets_only_kept_boxes_suppress():
    boxes = minifw.tensor([[0.0, 0, 4, 1], [1, 0, 5, 1], [2, 0, 6, 1], [9, 9, 9, 9], [9, 9, 9, 9]])
    scores = minifw.tensor([0.7, 0.8, 0.9, 0.1, 0.1])
    assert ops.torchvision.nms(boxes, scores, 0.5).tolist() == [2, 0, 3, 4]
    assert ops.torchvision.nms(boxes, scores, 0.7).tolist() == [2, 1, 0, 3, 4]
    assert ops.torchvision.nms(boxes[:0], scores[:0], 0.5).dtype is minifw.int64
    with pytest.raises(RuntimeError, match=r"needs boxes \[N, 4\]"):
        ops.torchvision.nms(boxes, scores[1:], 0.5)


def bilinear(image, y, x):
    if not (-1 <= y <= image.shape[0] and -1 <= x <= image.shape[1]):
        return 0
    column = [np.interp(x, range(len(row)), row) for row in image]
    return np.interp(y, range(len(column)), column)


@pytest.mark.parametrize("samples", [-1, 2])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("box", [(1, 2, 13, 9), (-7, -5, 30, 8), (3, 3, 3, 3), (40, 40, 50, 50)])
def test_roi_align_averages_bilinear_samples(box, aligned, samples):
    images = minifw.rand(2, 1, 6, 8, dtype=minifw.float64)
    x, y, right, bottom = np.array(box) / 2 - aligned / 2
    height, width = (max(length, 0 if aligned else 1) for length in (bottom - y, right - x))
    down, across = (samples if samples > 0 else math.ceil(n) for n in (height / 2, width / 3))
    expected = np.zeros((2, 3))
    for i, j in itertools.product(range(2 * down), range(3 * across)):
        place = y + (i + 0.5) * height / (2 * down), x + (j + 0.5) * width / (3 * across)
        expected[i // down, j // across] += bilinear(images[1, 0].numpy(), *place) / down / across

    def pool(images):
        regions = images.new_tensor([[1, *box]])
        return ops.torchvision.roi_align(images, regions, 0.5, 2, 3, samples, aligned)

    np.testing.assert_allclose(pool(images)[0, 0].numpy(), expected, atol=1e-12)
    assert minifw.autograd.gradcheck(pool, images.requires_grad_())


def test_roi_align_of_no_regions_has_a_gradient():
    images = minifw.ones(1, 2, 4, 4, requires_grad=True)
    pooled = ops.torchvision.roi_align(images, minifw.ones(0, 5), 1.0, 3, 3, 2, False)
    pooled.sum().backward()
    assert pooled.shape == (0, 2, 3, 3)
    assert not images.grad.any()


def test_images_are_read(tmp_path):
    pytest.importorskip("PIL.Image").new("L", (3, 2), 7).save(tmp_path / "grey.png")
    data = ops.image.read_file(str(tmp_path / "grey.png"))
    assert ops.image.decode_image(data, 3, False).tolist() == [[[7] * 3] * 2] * 3
