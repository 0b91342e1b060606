"""Image files as tensors."""

import numpy as np
import pytest
from PIL import Image

import minifw
from minifw.vision import io

ORANGE = Image.new("RGB", (3, 2), (255, 128, 0))


@pytest.fixture
def saved(tmp_path):
    def save(image, extension="png", **options):
        image.save(path := tmp_path / f"picture.{extension}", **options)
        return path

    return save


@pytest.mark.parametrize(
    ("image", "extension", "mode", "pixel"),
    [
        (ORANGE, "png", "UNCHANGED", [255, 128, 0]),
        (ORANGE, "png", "gray", [151]),
        (ORANGE, "png", "GRAY_ALPHA", [151, 255]),
        (ORANGE, "png", io.ImageReadMode.RGB_ALPHA, [255, 128, 0, 255]),
        (Image.new("RGB", (3, 2), (0, 255, 0)), "png", "GRAY", [149]),  # Pillow's grey is 150
        (Image.new("1", (3, 2), 1), "png", "UNCHANGED", [255]),
        (ORANGE.quantize(), "png", "UNCHANGED", [0]),
        (ORANGE.quantize(), "png", "RGB", [255, 128, 0]),
        (ORANGE, "gif", "UNCHANGED", [255, 128, 0]),
        (ORANGE, "jpg", "GRAY", [151]),
        (Image.new("CMYK", (3, 2), (255, 0, 0, 0)), "jpg", "UNCHANGED", [0, 255, 255, 255]),
        (Image.new("CMYK", (3, 2), (255, 0, 0, 0)), "jpg", "RGB", [0, 255, 255]),
    ],
)
def test_modes(saved, image, extension, mode, pixel):
    path = saved(image, extension)
    planes = io.read_image(path, mode)
    assert (planes.shape[1:], planes.dtype) == ((2, 3), minifw.uint8)
    assert planes[:, 1, 2].tolist() == pixel
    assert minifw.equal(io.decode_image(io.read_file(str(path)), mode), planes)


def test_a_photo_is_turned_only_on_request(saved):
    exif = Image.Exif()
    exif[274] = 6
    path = saved(ORANGE, "jpg", exif=exif)
    assert io.read_image(path).shape == (3, 2, 3)
    assert io.read_image(path, apply_exif_orientation=True).shape == (3, 3, 2)


@pytest.mark.parametrize(
    ("image", "extension", "options", "complaint"),
    [
        (Image.fromarray(np.ones((1, 1), np.uint16)), "png", {}, "16-bit"),
        (ORANGE, "gif", {"save_all": True, "append_images": [ORANGE.rotate(90)]}, "2 frames"),
        (ORANGE, "bmp", {}, "is no JPEG"),
    ],
)
def test_files_that_are_refused(saved, image, extension, options, complaint):
    with pytest.raises(RuntimeError, match=f"picture.{extension}.*{complaint}"):
        io.read_image(saved(image, extension, **options))


@pytest.mark.parametrize("extension", ["png", "jpg"])
@pytest.mark.parametrize(("kept", "complaint"), [(0, "is empty"), (-99, "truncated")])
def test_damaged_files(saved, extension, kept, complaint):
    path = saved(Image.effect_noise((64, 64), 50), extension)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(RuntimeError, match=f"picture.{extension}.*{complaint}"):
        io.read_image(path)


def test_bad_arguments(saved, tmp_path):
    with pytest.raises(ValueError, match="'BGR' is not one of"):
        io.read_image(saved(ORANGE), "BGR")
    with pytest.raises(RuntimeError, match="1-D uint8"):
        io.decode_image(minifw.zeros(3))
    with pytest.raises(TypeError, match="bytes"):
        io.decode_image(b"GIF89a")
    with pytest.raises(FileNotFoundError, match="absent"):
        io.read_image(tmp_path / "absent.png")
