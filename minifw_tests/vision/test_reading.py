"""Image files as cameras, scanners and editors save them."""

import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from minifw.vision import datasets

GREY = np.array([[0, 51, 102], [153, 204, 255]], np.uint8)
COLOUR = np.stack([GREY, GREY[::-1], 255 - GREY], -1)
DEEP = GREY.astype(np.uint16) * 257
ORIENTATION = 274


@pytest.fixture
def read(tmp_path):
    """Saves bytes, an array or an image under a name, and gives what ImageFolder makes of it."""

    def run(name, image, **options):
        (path := tmp_path / "class" / name).parent.mkdir(exist_ok=True)
        if isinstance(image, bytes):
            path.write_bytes(image)
        else:
            image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
            image.save(path, **options)
        ((loaded, _),) = datasets.ImageFolder(tmp_path)
        path.unlink()
        assert loaded.mode == "RGB"
        return np.asarray(loaded)

    return run


def tiff(pixels, bits, colours=1, signed=False, photometric=1):
    """An uncompressed TIFF of 2 by 3 pixels, with a plane for each colour."""
    tags = {256: 3, 257: 2, 258: bits, 259: 1, 262: photometric, 273: 8, 277: colours, 278: 2}
    tags |= {279: len(pixels), 284: 1 + (colours > 1), 339: 1 + signed}
    entries = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    header = struct.pack("<2sHI", b"II", 42, 8 + len(pixels))
    return header + pixels + struct.pack("<H", len(tags)) + entries + bytes(4)


def png_of_16_bit_colour():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + row.repeat(2).tobytes() for row in COLOUR)
    header = b"IHDR" + struct.pack(">2I5B", 3, 2, 16, 2, 0, 0, 0)
    chunks = header, b"IDAT" + zlib.compress(rows), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


GREYS = {
    "16.png": DEEP,
    "16.TIF": DEEP,
    "big-endian.tiff": DEEP.astype(">u2"),
    "float.tif": GREY / np.float32(255),
    "32.tif": GREY.astype(np.int32),
    "alpha.png": Image.fromarray(GREY).convert("LA"),
    "12.pgm": b"P5 3 2 4095\n" + (GREY // 17 * np.uint16(273)).astype(">u2").tobytes(),
    "12.tif": tiff(bytes.fromhex("0003336660999cccfff0"), 12),
    "inverted.tif": tiff((65535 - DEEP).astype("<u2").tobytes(), 16, photometric=0),
}
COLOURS = {
    "16.png": png_of_16_bit_colour(),
    "palette.png": Image.fromarray(COLOUR).quantize(6),
    "cmyk.tif": Image.fromarray(COLOUR).convert("CMYK"),
    "alpha.png": np.dstack([COLOUR, GREY]),
    "really-a-png.JPG": png_of_16_bit_colour(),
}


@pytest.mark.parametrize("name", GREYS)
def test_grey_files(read, name):
    assert_array_equal(read(name, GREYS[name]), np.dstack([GREY] * 3))


@pytest.mark.parametrize("name", COLOURS)
def test_colour_files(read, name):
    assert_array_equal(read(name, COLOURS[name]), COLOUR)


def test_a_palette_with_transparency(read):
    assert_array_equal(read("a.png", COLOURS["palette.png"], transparency=b"\x00\x80"), COLOUR)


def test_a_cmyk_photograph(read):
    image = Image.new("RGB", (8, 8), (200, 100, 50)).convert("CMYK")
    assert_allclose(read("a.jpg", image)[0, 0], [200, 100, 50], atol=2)


@pytest.mark.parametrize(("ink", "shown"), [(0, 255 - GREY), (255, GREY)])
def test_a_drawing_on_a_clear_ground_is_not_blank(read, ink, shown):
    drawing = np.dstack([np.full_like(COLOUR, ink), GREY])
    assert_array_equal(read("a.png", drawing)[..., 0], shown)


STORED = {
    1: GREY, 2: GREY[:, ::-1], 3: GREY[::-1, ::-1], 4: GREY[::-1], 5: GREY.T, 6: np.rot90(GREY),
    7: GREY[::-1, ::-1].T, 8: np.rot90(GREY, -1), 0: GREY,
}  # fmt: skip


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_a_photograph_is_turned_upright(read, name, orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    options = {} if name == "a.tif" else {"quality": 100, "lossless": True}
    upright = read(name, STORED[orientation], exif=exif, **options)
    assert_allclose(upright[..., 0], GREY, atol=2 * (name == "a.jpg"))


def test_faulty_exif_data_does_not_cost_the_picture(read):
    entries = struct.pack(">HHIHH", ORIENTATION, 3, 1, 6, 0)
    entries += struct.pack(">HHI4s", 282, 2, 3, b"72")  # a resolution as text, not as a fraction
    exif = b"Exif\0\0MM\0*" + struct.pack(">IH", 8, 2) + entries + bytes(4)
    assert_array_equal(read("a.png", STORED[6], exif=exif)[..., 0], GREY)
    assert_array_equal(read("b.png", GREY, exif=b"Exif\0\0not that at all")[..., 0], GREY)


def test_a_preview_is_passed_over_but_a_stack_is_refused(read):
    pages = {"save_all": True, "append_images": [Image.new("L", (1, 1))]}
    assert_array_equal(read("a.tif", GREY, **pages)[..., 0], GREY)
    with pytest.raises(ValueError, match=r"b\.tif: is a stack of 3 images"):
        read("b.tif", GREY, save_all=True, append_images=[Image.fromarray(GREY)] * 2)


REFUSED = {
    "levels.tif": (GREY.astype(np.float32), "float pixels from 0 to 255"),
    "centred.tif": (GREY / np.float32(127.5) - 1, "from -1 to 1"),
    "holes.tif": (np.float32([[0.5, np.nan]]), "from nan to nan"),
    "counts.tif": (DEEP.astype(np.int32), "32-bit integer pixels from 0 to 65535"),
    "unsigned.tif": (tiff(GREY.repeat(4).tobytes(), 32), "from 0 to 4.29"),
    "scan.tif": (tiff(np.arange(-3, 3, dtype="<i2").tobytes(), 16, signed=True), "from -3 to 2"),
    "dark.png": (GREY.astype(np.uint16), "16-bit pixels from 0 to 255, where 0 to 65535"),
    "signed.tif": (tiff(GREY.tobytes(), 8, signed=True), "signed 8-bit"),
    "planes.tif": (tiff(bytes(36), 16, colours=3, photometric=2), "plane for each colour"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_no_range_is_guessed(read, name):
    image, complaint = REFUSED[name]
    with pytest.raises(ValueError, match=f"{name}: .*{complaint}.*pass a loader"):
        read(name, image)


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [
        (b"", r"a\.png: is empty"),
        (b"<html>Not Found</html>", r"a\.png: is no image"),
        (png_of_16_bit_colour()[:50], r"truncated.*a\.png"),
    ],
    ids=["empty", "text", "cut"],
)
def test_a_damaged_file_is_named(read, contents, complaint):
    with pytest.raises(OSError, match=complaint):
        read("a.png", contents)
