"""Grids of images."""

import io

import numpy as np
import pytest
from PIL import Image

import minifw
from minifw.vision.utils import make_grid, save_image


def test_a_grid_fills_row_by_row():
    images = minifw.tensor([1.0, 2, 3], requires_grad=True).view(3, 1, 1, 1)
    grid = make_grid(list(images), nrow=2, padding=1, pad_value=9)
    assert grid.tolist() == [[[9] * 5, [9, 1, 9, 2, 9], [9] * 5, [9, 3, 9, 9, 9], [9] * 5]] * 3
    assert not grid.requires_grad


@pytest.mark.parametrize(
    ("options", "row"),
    [
        ({}, [0, 0.25, 0.5, 1]),
        ({"scale_each": True}, [0, 1, 0, 1]),
        ({"value_range": (1, 3)}, [0, 0, 0.5, 1]),
    ],
)
def test_normalizing_leaves_the_input_alone(options, row):
    images = minifw.tensor([0.0, 1, 2, 4]).view(2, 1, 1, 2)
    assert make_grid(images, padding=0, normalize=True, **options)[0, 0].tolist() == row
    assert images.max() == 4


def test_saving_rounds_and_clamps(tmp_path):
    image, file = minifw.tensor([[-1, 0.5, 2]], requires_grad=True), io.BytesIO()
    save_image(image, tmp_path / "row.png")
    save_image(image, file, format="bmp")
    for source, format in ((tmp_path / "row.png", "PNG"), (file, "BMP")):
        with Image.open(source) as saved:
            assert saved.format == format
            assert np.asarray(saved).tolist() == [[[0] * 3, [128] * 3, [255] * 3]]


@pytest.mark.parametrize("dtype", [minifw.float16, minifw.bfloat16, minifw.bool, minifw.int64])
def test_any_dtype_is_saved_as_its_values_are(tmp_path, dtype):
    image = minifw.linspace(0, 1, 200)[None].to(dtype)
    save_image(image, tmp_path / "ramp.PNG")
    with Image.open(tmp_path / "ramp.PNG") as saved:
        levels = np.asarray(saved)[..., 0]
    assert np.array_equal(levels, np.floor(image.double().numpy() * 255 + 0.5))


def test_bad_input(tmp_path):
    with pytest.raises(TypeError, match="uint8 up to 200; divide"):
        save_image(minifw.full((2, 2), 200, dtype=minifw.uint8), tmp_path / "bytes.png")
    with pytest.raises(ValueError, match="channels come last"):
        save_image(minifw.zeros(8, 8, 3), tmp_path / "last.png")
    with pytest.raises(TypeError, match="expected a Tensor"):
        make_grid(np.zeros((2, 2)))
    with pytest.raises(ValueError, match=r"got \[5\]"):
        make_grid(minifw.zeros(5))
    with pytest.raises(TypeError, match="range"):
        save_image(minifw.zeros(2, 2), tmp_path / "old.png", range=(0, 1))
