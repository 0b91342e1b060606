"""Transforms, on PIL images and on tensors."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import minifw
from minifw.vision import transforms as T

PIXELS = np.arange(1, 21, dtype=np.uint8).reshape(4, 5)


@pytest.fixture(params=["pil", "tensor", "batch"])
def apply(request):
    """Runs a transform on PIXELS in one of the forms that it takes, and gives an array."""

    def run(transform):
        if request.param == "pil":
            return np.asarray(transform(Image.fromarray(PIXELS)))
        lead = (1,) if request.param == "tensor" else (2, 3)
        result = transform(minifw.tensor(PIXELS).repeat(*lead, 1, 1))
        assert (result.shape[:-2], result.dtype) == (lead, minifw.uint8)
        return result.flatten(0, -3)[-1].numpy()

    return run


@pytest.mark.parametrize(
    ("mode", "colour", "dtype", "values"),
    [
        ("L", 51, minifw.float32, [0.2]),
        ("RGB", (0, 51, 255), minifw.float32, [0, 0.2, 1]),
        ("1", 1, minifw.float32, [1]),
        ("F", 2.5, minifw.float32, [2.5]),
        ("I;16", 40000, minifw.int32, [40000]),
        ("I;16B", 40000, minifw.int32, [40000]),
        ("I", 70000, minifw.int32, [70000]),
    ],
)
def test_to_tensor(mode, colour, dtype, values):
    tensor = T.ToTensor()(Image.new(mode, (3, 2), colour))
    assert (tensor.shape, tensor.dtype) == ((len(values), 2, 3), dtype)
    assert tensor.is_contiguous()
    assert tensor[:, 1, 2].tolist() == pytest.approx(values)


def test_to_tensor_of_arrays():
    assert_allclose(T.ToTensor()(PIXELS), PIXELS[None] / 255, rtol=1e-6)
    assert T.ToTensor()(np.array([[[3.0, 4.0]]])).tolist() == [[[3]], [[4]]]
    for kind in ("<u2", ">u2", "u4", ">f4"):
        assert T.ToTensor()(np.array([[40000, 1]], kind)).tolist() == [[[40000, 1]]]


@pytest.mark.parametrize("order", "<>")
def test_16_bit_images_are_resized_and_padded(order):
    image = Image.fromarray(np.array([[1000, 65535]], f"{order}u2"))
    wider = T.ToTensor()(T.Resize((1, 4))(image))
    assert wider.flatten().tolist() == [1000, 17134, 49401, 65535]
    assert T.ToTensor()(T.Resize((1, 8), T.InterpolationMode.BICUBIC)(image))[0, 0, -1] == 65535
    padded = T.RandomCrop((1, 4), (1, 0), padding_mode="edge")(image)
    assert T.ToTensor()(padded).flatten().tolist() == [1000, 1000, 65535, 65535]


def test_a_cubic_does_not_wrap_integers_round():
    edge = minifw.tensor([[0, 32767]], dtype=minifw.int16)
    assert T.Resize((1, 8), T.InterpolationMode.BICUBIC)(edge)[0, -1] == 32767


@pytest.mark.parametrize("mode", ["1", "P", "LA", "CMYK", "YCbCr", "HSV"])
def test_padding_keeps_the_mode(mode):
    image = Image.new("RGB", (1, 1), (255, 0, 0)).convert(mode)
    padded = T.RandomCrop(3, 1, padding_mode="edge")(image)
    assert padded.mode == mode
    assert padded.convert("RGB").getpixel((0, 0)) == image.convert("RGB").getpixel((0, 0))


def test_a_subclass_chooses_where_to_crop(apply):
    class Corner(T.RandomCrop):
        @staticmethod
        def get_params(img, output_size):
            return 3, 3, *output_size

    assert apply(Corner((1, 2))).tolist() == [[19, 20]]


@pytest.mark.parametrize("dtype", [minifw.float32, minifw.float64])
@pytest.mark.parametrize("inplace", [False, True])
def test_normalize(dtype, inplace):
    batch = minifw.full((3, 2, 1, 1), 5, dtype=dtype)
    result = T.Normalize((1, 2), (2, 4), inplace)(batch)
    assert (result.flatten(1).tolist(), result.dtype) == ([[2, 0.75]] * 3, dtype)
    assert batch[0, 0].item() == (2 if inplace else 5)


def test_gradients_pass_through():
    image = minifw.ones(1, 4, 4, requires_grad=True)
    T.Compose([T.Resize(2), T.Normalize(0.5, 0.25)])(image).sum().backward()
    assert image.grad.sum().item() == pytest.approx(16)


@pytest.mark.parametrize(
    ("transform", "shape"),
    [(T.Resize(7), (7, 8)), (T.Resize((2, 9)), (2, 9)), (T.Resize([8], max_size=9), (7, 9))],
)
def test_resized_shapes(apply, transform, shape):
    assert apply(transform).shape == shape


def test_resized_values(apply):
    assert apply(T.Resize((2, 5))).tolist() == [[5, 6, 7, 8, 9], [12, 13, 14, 15, 16]]
    nearest = T.Resize((8, 5), Image.Resampling.NEAREST)
    assert_array_equal(apply(nearest), PIXELS.repeat(2, 0))


def test_only_tensors_can_go_without_antialiasing():
    resize = T.Resize((2, 5), antialias=False)
    assert resize(minifw.tensor(PIXELS).float())[:, 0].tolist() == [3.5, 13.5]
    with pytest.warns(UserWarning, match="antialias"):
        resize(Image.fromarray(PIXELS))


def test_center_crop(apply):
    assert apply(T.CenterCrop(2)).tolist() == [[8, 9], [13, 14]]
    assert apply(T.CenterCrop((1, 8))).tolist() == [[0, 11, 12, 13, 14, 15, 0, 0]]


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_padding(apply, mode):
    fill = {"constant_values": 9} if mode == "constant" else {}
    padded = apply(T.RandomCrop((7, 9), (1, 0, 3, 3), fill=9, padding_mode=mode))
    assert_array_equal(padded, np.pad(PIXELS, ((0, 3), (1, 3)), mode, **fill))
    assert minifw.rand(1).item() == pytest.approx(0.4962566)  # the first draw: none was needed


def test_padding_keeps_colours():
    image = Image.new("RGB", (1, 1), (255, 0, 0))
    assert T.RandomCrop(3, 1, fill=7)(image).getpixel((0, 0)) == (7, 7, 7)
    assert T.RandomCrop(3, 1, fill=(1, 2, 3))(image).getpixel((0, 0)) == (1, 2, 3)
    assert T.CenterCrop(3)(image.convert("P")).convert("RGB").getpixel((1, 1)) == (255, 0, 0)


def test_a_seed_gives_torchvisions_crops_and_flips(apply):
    augment = T.Compose([T.RandomCrop((2, 6), pad_if_needed=True), T.RandomHorizontalFlip()])
    assert [apply(augment)[0].tolist() for _ in range(4)] == [
        [0, 15, 14, 13, 12, 11],
        [1, 2, 3, 4, 5, 0],
        [0, 10, 9, 8, 7, 6],
        [0, 5, 4, 3, 2, 1],
    ]


def test_a_seed_gives_torchvisions_resized_crops():
    image, get_params = minifw.zeros(60, 90), T.RandomResizedCrop.get_params
    parts = [get_params(image, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(3)]
    assert parts == [(1, 3, 50, 58), (7, 28, 43, 46), (9, 18, 50, 54)]


def test_a_random_part_is_scaled(apply):
    part = T.RandomResizedCrop.get_params(IMAGE, (0.08, 1), (3 / 4, 4 / 3))
    expected = apply(lambda image: T.functional.resized_crop(image, *part, (6, 6)))
    minifw.manual_seed(0)
    assert_array_equal(apply(T.RandomResizedCrop(6)), expected)


@pytest.mark.parametrize(
    ("size", "part"), [((9, 90), (0, 39, 9, 12)), ((90, 9), (39, 0, 12, 9)), ((9, 9), (0, 0, 9, 9))]
)
def test_the_middle_is_taken_where_no_random_part_fits(size, part):
    assert T.RandomResizedCrop.get_params(minifw.zeros(size), (2, 3), (3 / 4, 4 / 3)) == part


def test_the_wrappers_pass_their_settings_on():
    steps = [T.Pad((0, 1, 0, 0), 9), T.RandomVerticalFlip(1), T.Grayscale(3), T.PILToTensor()]
    steps += [T.ConvertImageDtype(minifw.float64), T.ToPILImage("HSV")]
    image = pickle.loads(pickle.dumps(T.Compose(steps)))(Image.fromarray(PIXELS))
    assert (image.mode, np.asarray(image)[:, 0, 2].tolist()) == ("HSV", [16, 11, 6, 1, 9])


def test_earlier_pickles_load():
    for name in ("Compose", "InterpolationMode", "Resize", "ToTensor"):
        assert pickle.loads(f"cminifw.vision.transforms\n{name}\n.".encode()) is getattr(T, name)


def test_transforms_pickle_and_print():
    steps = [T.Resize(4), T.CenterCrop(3), T.RandomCrop(3), T.RandomHorizontalFlip(1)]
    steps += [T.ToTensor(), T.Normalize(0, 1 / 255), T.Lambda(minifw.flatten)]
    copy = pickle.loads(pickle.dumps(T.Compose(steps)))
    assert copy(Image.fromarray(PIXELS))[:4].tolist() == pytest.approx([4, 3, 2, 9])
    assert "\n    CenterCrop(size=(3, 3))\n" in repr(copy)


IMAGE = minifw.zeros(1, 4, 5)


@pytest.mark.parametrize(
    ("call", "error", "complaint"),
    [
        (lambda: T.ToTensor()(IMAGE), TypeError, "not Tensor"),
        (lambda: T.ToTensor()(np.zeros(3)), ValueError, "2 or 3 axes"),
        (lambda: T.Normalize(0, 1)(Image.fromarray(PIXELS)), TypeError, "ToTensor first"),
        (lambda: T.Normalize(0, 1)(IMAGE.byte()), TypeError, "uint8"),
        (lambda: T.Normalize(0, 0)(IMAGE), ValueError, "divide by zero"),
        (lambda: T.Normalize([0] * 3, [1] * 3)(IMAGE), RuntimeError, "for 3 channels"),
        (lambda: T.Resize((1, 2, 3)), ValueError, "1 or 2 numbers"),
        (lambda: T.Resize((4, 4), max_size=9), ValueError, "max_size"),
        (lambda: T.Resize(2, T.InterpolationMode.BOX)(IMAGE), NotImplementedError, "box"),
        (lambda: T.RandomCrop(5)(IMAGE), ValueError, r"\[5, 5\] from an image of \[4, 5\]"),
        (lambda: T.RandomCrop(2, -1)(IMAGE), ValueError, "padding is -1"),
        (lambda: T.RandomCrop(2, padding_mode="wrap"), ValueError, "'wrap' is not one of"),
        (lambda: T.RandomHorizontalFlip(0)(PIXELS), TypeError, "got ndarray"),
        (lambda: T.RandomResizedCrop(2, scale=(1, 0.5)), ValueError, "least, most"),
        (lambda: T.RandomResizedCrop(2, ratio=(0, 1)), ValueError, "positive range"),
        (lambda: T.Pad((1, 2, 3)), ValueError, "1 or 2 or 4 numbers"),
        (lambda: T.Lambda(3), TypeError, "expected a function"),
    ],
)
def test_bad_input(call, error, complaint):
    with pytest.raises(error, match=complaint):
        call()


@pytest.mark.parametrize("dtype", [minifw.float32, minifw.float64])
def test_a_flip_takes_as_much_of_the_stream_as_rand(dtype):
    minifw.set_default_dtype(dtype)
    try:
        T.RandomHorizontalFlip()(IMAGE)
        following = minifw.rand(1)
        minifw.manual_seed(0)
        assert minifw.rand(2)[1] == following
    finally:
        minifw.set_default_dtype(minifw.float32)


def test_normalize_is_made_of_ops():
    class Picture(minifw.Tensor):
        pass

    normalize, image = T.Normalize([0.5], [2.0]), minifw.rand(1, 2, 2)
    assert minifw.equal(minifw.func.jvp(normalize, (image,), (image,))[1], image / 2)
    assert minifw.equal(minifw.vmap(normalize)(image[None])[0], normalize(image))
    assert type(normalize(image.as_subclass(Picture))) is Picture
    assert T.Normalize(minifw.zeros(1, requires_grad=True), 1)(image).requires_grad


def test_a_shrunk_mask_keeps_a_lone_pixel():
    assert T.Resize(1)(minifw.arange(9).view(1, 3, 3) == 4).item()


def test_bfloat16_makes_an_image():
    assert T.ToPILImage()(minifw.ones(1, 1, 1, dtype=minifw.bfloat16)).getpixel((0, 0)) == 255
