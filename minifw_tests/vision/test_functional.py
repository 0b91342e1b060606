"""What the functions do beyond the transforms that wrap them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import minifw
from minifw.vision.transforms import functional as F

PIXELS = np.arange(1, 7, dtype=np.uint8).reshape(2, 3)
GREY = minifw.tensor(PIXELS)[None]


@pytest.mark.parametrize("image", [GREY, Image.fromarray(PIXELS)], ids=["tensor", "pil"])
@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        (F.hflip, (), [[3, 2, 1], [6, 5, 4]]),
        (F.vflip, (), [[4, 5, 6], [1, 2, 3]]),
        (F.crop, (-1, 1, 2, 3), [[0, 0, 0], [2, 3, 0]]),
        (F.crop, (-3, 5, 2, 1), [[0], [0]]),
        (F.pad, ((1, 0, 0, 0), 9), [[9, 1, 2, 3], [9, 4, 5, 6]]),
        (F.resized_crop, (1, 1, 1, 2, (1, 4), Image.NEAREST), [[5, 5, 6, 6]]),
        (F.rgb_to_grayscale, (), PIXELS),
    ],
)
def test_images_and_tensors_agree(image, function, arguments, expected):
    assert_array_equal(
        np.asarray(function(image, *arguments)).reshape(np.shape(expected)), expected
    )


@pytest.mark.parametrize("image", [minifw.zeros(7, 4, 2, 3), Image.new("CMYK", (3, 2))])
def test_measures(image):
    assert F.get_dimensions(image) == [4, 2, 3]
    assert (F.get_image_size(image), F.get_image_num_channels(image)) == ([3, 2], 4)


def test_padding_keeps_a_palette_with_alpha():
    image = Image.new("RGBA", (1, 1), (9, 8, 7, 6)).convert("P")
    assert F.pad(image, 1).convert("RGBA").getpixel((1, 1)) == (9, 8, 7, 6)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "HSV", "CMYK", "I", "F"])
def test_an_image_comes_back_from_its_tensor(mode):
    image = Image.fromarray(PIXELS).convert(mode)
    assert F.to_pil_image(F.pil_to_tensor(image), mode) == image


def test_conversions_of_floats_and_bits():
    assert F.to_pil_image(minifw.full((3, 1, 2), 0.7)).getpixel((1, 0)) == (178,) * 3
    assert F.to_pil_image(np.ones((1, 2))).getpixel((1, 0)) == 255
    assert F.pil_to_tensor(Image.new("1", (1, 1), 1)).sum().item() == 1


@pytest.mark.parametrize(
    ("old", "values", "new", "expected"),
    [
        (minifw.uint8, [51, 255], minifw.float64, [0.2, 1]),
        (minifw.float32, [0.5, 1, 2], minifw.uint8, [127, 255, 255]),
        (minifw.float16, [0, 1], minifw.uint8, [0, 255]),
        (minifw.float32, [2], minifw.float64, [2]),
        (minifw.uint8, [1, 255], minifw.int16, [128, 32640]),
        (minifw.int16, [255, 32767], minifw.uint8, [1, 255]),
    ],
)
def test_convert_image_dtype(old, values, new, expected):
    result = F.convert_image_dtype(minifw.tensor(values, dtype=old), new)
    assert (result.dtype, result.tolist()) == (new, expected)


def test_grey_weighs_the_colours():
    primaries = minifw.eye(3)[:, None]
    grey = F.rgb_to_grayscale(primaries, 3)
    assert grey.shape == primaries.shape
    assert grey[2, 0].tolist() == pytest.approx([0.2989, 0.587, 0.114])


@pytest.mark.parametrize(
    ("call", "error", "complaint"),
    [
        (lambda: F.crop(GREY, 0, 0, -1, 1), ValueError, r"size \[-1, 1\]"),
        (lambda: F.resize(GREY, 4, 9), ValueError, "not a valid InterpolationMode"),
        (lambda: F.vflip(PIXELS), TypeError, "vflip: .* got ndarray"),
        (lambda: F.pil_to_tensor(GREY), TypeError, "not Tensor"),
        (lambda: F.to_pil_image([1]), TypeError, "not list"),
        (lambda: F.to_pil_image(GREY[None]), ValueError, "2 or 3 axes"),
        (lambda: F.to_pil_image(GREY, "RGB"), ValueError, "pass 'L'"),
        (lambda: F.to_pil_image(GREY.long()), ValueError, "1 channels of int64"),
        (lambda: F.convert_image_dtype(GREY.float(), minifw.int32), RuntimeError, "few digits"),
        (lambda: F.rgb_to_grayscale(GREY, 2), ValueError, "not 2"),
        (lambda: F.rgb_to_grayscale(minifw.zeros(4, 1, 1)), TypeError, r"got \[4, 1, 1\]"),
    ],
)
def test_bad_input(call, error, complaint):
    with pytest.raises(error, match=complaint):
        call()


@pytest.mark.parametrize("order", "<>")
def test_sixteen_bits_are_kept(order):
    deep = F.pil_to_tensor(Image.fromarray(np.array([[256, 65535]], f"{order}u2")))
    assert (deep.dtype, deep.tolist()) == (minifw.uint16, [[[256, 65535]]])
    assert F.convert_image_dtype(deep).max() == 1
    shallow = F.convert_image_dtype(deep, minifw.uint8)
    assert F.convert_image_dtype(shallow, minifw.uint16).tolist() == [[[256, 65280]]]
