"""Datasets that are on disk already."""

import os
import pickle
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import minifw
from minifw.vision import datasets, transforms


def written(folder, files):
    folder.mkdir(parents=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


@pytest.mark.parametrize(("name", "third"), [("MNIST", "2 - two"), ("FashionMNIST", "Pullover")])
def test_mnist(tmp_path, mnist_files, name, third):
    written(tmp_path / name / "raw", mnist_files)
    dataset = getattr(datasets, name)(tmp_path)
    image, label = dataset[3]
    assert (image.mode, image.size, image.getpixel((5, 3))) == ("L", (6, 4), 30)
    assert (type(label), label, len(dataset), dataset.class_to_idx[third]) == (int, 3, 5, 2)
    assert (dataset.data.dtype, dataset.targets.dtype) == (minifw.uint8, minifw.int64)
    dataset.data[4] += 1  # scripts edit and filter these
    dataset.data, dataset.targets = dataset.data[3:], dataset.targets[3:]
    assert [(image.getpixel((0, 0)), label) for image, label in dataset] == [(30, 3), (41, 4)]


def test_a_dataset_and_its_transforms_pickle(tmp_path, mnist_files):
    written(tmp_path / "MNIST" / "raw", mnist_files)
    dataset = datasets.MNIST(str(tmp_path), False, transforms.ToTensor(), str)
    image, label = pickle.loads(pickle.dumps(dataset))[-1]
    assert (image.shape, label) == ((1, 4, 6), "2")
    assert image.mean().item() == pytest.approx(20 / 255)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (struct.pack(">2I", 0x801, 5) + bytes(4), "labels-idx1-ubyte: is truncated"),
        (struct.pack(">2I", 0x801, 4) + bytes(4), "has 5 images, but .* 4 labels"),
        (b"<html>", "labels-idx1-ubyte: is not an IDX file"),
    ],
)
def test_damaged_mnist_files(tmp_path, mnist_files, data, complaint):
    written(tmp_path / "MNIST" / "raw", mnist_files | {"train-labels-idx1-ubyte": data})
    with pytest.raises(RuntimeError, match=complaint):
        datasets.MNIST(tmp_path)


@pytest.mark.parametrize("kind", [datasets.MNIST, datasets.CIFAR10])
def test_missing_files(tmp_path, kind):
    with pytest.raises(RuntimeError, match=r"Dataset not found: .* pass download=True"):
        kind(tmp_path)


def test_cifar(tmp_path, cifar_files):
    written(tmp_path / "cifar-10-batches-py", cifar_files)
    dataset = datasets.CIFAR10(tmp_path)
    assert (dataset.data.shape, dataset.targets) == ((10, 32, 32, 3), [1, 0] * 5)
    assert dataset.class_to_idx == {"cat": 0, "dog": 1}
    image, label = dataset[4]
    assert (image.mode, image.getpixel((31, 0)), label) == ("RGB", (3, 13, 23), 1)
    assert len(datasets.CIFAR10(tmp_path, train=False)) == 2


def test_cifar_100_takes_the_fine_labels(tmp_path):
    batch = {"data": np.zeros((2, 3072), np.uint8), "fine_labels": [2, 0], "coarse_labels": [1, 1]}
    meta = {"fine_label_names": ["ant", "bee", "oak"], "coarse_label_names": ["insects", "trees"]}
    files = {"train": pickle.dumps(batch, 4), "meta": pickle.dumps(meta, 4)}
    written(tmp_path / "cifar-100-python", files)
    dataset = datasets.CIFAR100(tmp_path)
    assert (dataset.targets, dataset.classes[2], dataset[0][0].size) == ([2, 0], "oak", (32, 32))


def test_fake_data_is_torchvisions_and_draws_from_its_own_stream():
    before = minifw.get_rng_state()
    dataset = datasets.FakeData(4, (3, 2, 5), random_offset=3)
    assert [label for _, label in dataset] == [6, 0, 9, 4]
    assert minifw.equal(minifw.get_rng_state(), before)
    minifw.manual_seed(4)
    assert dataset[1][0] == transforms.ToPILImage()(minifw.randn(3, 2, 5))


def test_cifar_as_python_2_pickled_it(tmp_path, cifar_files):
    pixels = np.arange(3072).astype(np.uint8)
    batch = (
        b"\x80\x02}(U\x06labels]K\x01aU\x04data"
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x01M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R"
        b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89T\x00\x0c\x00\x00" + pixels.tobytes() + b"tbu."
    )
    written(tmp_path / "cifar-10-batches-py", cifar_files | {"test_batch": batch})
    dataset = datasets.CIFAR10(tmp_path, train=False)
    np.testing.assert_array_equal(dataset.data[0], pixels.reshape(3, 32, 32).transpose(1, 2, 0))


@pytest.mark.parametrize(
    ("batch", "complaint"),
    [
        (pickle.dumps({"data": np.zeros((1, 3072), np.uint8)}, 4)[:999], "truncated"),
        (b"", "is damaged"),
        (pickle.dumps({"data": np.array([None]), "labels": [0]}, 4), r"shape \[1\]"),
        (pickle.dumps({"data": np.zeros((2, 9), np.uint8), "labels": [0]}, 4), r"shape \[2, 9\]"),
    ],
    ids=["cut", "empty", "objects", "shape"],
)
def test_damaged_cifar_files(tmp_path, cifar_files, batch, complaint):
    written(tmp_path / "cifar-10-batches-py", cifar_files | {"data_batch_2": batch})
    with pytest.raises(RuntimeError, match=f"data_batch_2: .*{complaint}"):
        datasets.CIFAR10(tmp_path)


def test_a_cifar_batch_runs_no_code(tmp_path, cifar_files):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    written(tmp_path / "cifar-10-batches-py", cifar_files | {"test_batch": pickle.dumps(Call())})
    with pytest.raises(RuntimeError, match="mkdir, which is not rebuilt"):
        datasets.CIFAR10(tmp_path, train=False)
    assert not (tmp_path / "made").exists()


PICTURES = ["ant/10.png", "ant/9.BMP", "bee/z.png", "bee/deep/a.png"]


@pytest.fixture
def pictures(tmp_path):
    for shade, name in enumerate(PICTURES):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (3, 2), shade).save(tmp_path / name)
    (tmp_path / "ant" / "notes.txt").write_text("six legs")
    return tmp_path


def test_image_folder(pictures):
    dataset = pickle.loads(pickle.dumps(datasets.ImageFolder(pictures)))
    assert (dataset.classes, dataset.targets) == (["ant", "bee"], [0, 0, 1, 1])
    assert [path for path, _ in dataset.imgs] == [str(pictures / name) for name in PICTURES]
    assert [image.getpixel((0, 0)) for image, _ in dataset] == [(k, k, k) for k in range(4)]


LITTER = [
    ".ipynb_checkpoints/a.png", "__MACOSX/ant/._10.png", "$RECYCLE.BIN/a.png", "ant/._10.png",
    "ant/.ipynb_checkpoints/10-checkpoint.png", "ant/@eaDir/10.png/thumb.png", "bee/.DS_Store",
    "bee/deep/Thumbs.db", "lost+found/a.png",
]  # fmt: skip


@pytest.mark.parametrize("is_valid_file", [None, lambda path: not path.endswith(".txt")])
def test_litter_is_no_class_and_no_sample(pictures, is_valid_file):
    for name in LITTER:
        (pictures / name).parent.mkdir(parents=True, exist_ok=True)
        (pictures / name).touch()
    dataset = datasets.ImageFolder(pictures, is_valid_file=is_valid_file)
    assert dataset.class_to_idx == {"ant": 0, "bee": 1}
    assert [path for path, _ in dataset.samples] == [str(pictures / name) for name in PICTURES]


def test_hidden_files_and_folders_can_be_asked_for(pictures):
    (pictures / "bee" / ".trashed-1.png").touch()
    root = (pictures / "bee").rename(pictures / ".bee").parent

    class WithHidden(datasets.ImageFolder):
        def find_classes(self, directory):
            return [".bee"], {".bee": 7}

    assert WithHidden(root).targets == [7, 7]
    assert WithHidden(root, is_valid_file=bool).targets == [7, 7, 7]


def test_images_of_other_kinds_are_not_left_out_in_silence(pictures):
    (pictures / "bee" / "IMG_1.HEIC").touch()
    with pytest.warns(UserWarning, match=r"leaves out 1 images .*IMG_1\.HEIC"):
        assert len(datasets.ImageFolder(pictures)) == 4


def test_a_folder_that_cannot_be_read_is_not_passed_over(pictures, monkeypatch):
    def scandir(path, real=os.scandir):
        if str(path).endswith("deep"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(PermissionError, match="deep"):
        datasets.ImageFolder(pictures)


def test_a_subclass_lists_the_samples(pictures):
    class Last(datasets.ImageFolder):
        def make_dataset(self, directory, class_to_idx, **options):
            return super().make_dataset(directory, class_to_idx, **options)[-1:]

    dataset = Last(pictures)
    assert (dataset.imgs, dataset.targets) == ([(str(pictures / PICTURES[-1]), 1)], [1])


def test_a_subclass_downloads(tmp_path, mnist_files):
    class Local(datasets.MNIST):
        mirrors = []

        def download(self):
            written(Path(self.raw_folder), mnist_files)

    assert len(Local(tmp_path, download=True)) == 5


def test_image_folder_with_other_files(pictures):
    options = {"loader": Path, "is_valid_file": lambda path: path.endswith(".txt")}
    with pytest.raises(FileNotFoundError, match="bee: no file passes is_valid_file"):
        datasets.ImageFolder(pictures, **options)
    dataset = datasets.ImageFolder(pictures, Path.read_text, allow_empty=True, **options)
    assert list(dataset) == [("six legs", 0)]


def test_image_folder_names_what_is_wrong(pictures):
    with pytest.raises(FileNotFoundError, match="a folder in it for each class"):
        datasets.ImageFolder(pictures / "ant")
    path = pictures / PICTURES[1]
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(OSError, match=r"(?s)truncated.*9\.BMP"):
        datasets.ImageFolder(pictures)[1]


def test_only_pil_images_need_pillow(tmp_path, mnist_files):
    written(tmp_path / "MNIST" / "raw", mnist_files)
    script = """
import sys
sys.modules["PIL"] = None
from minifw.vision import datasets, transforms, utils
dataset = datasets.MNIST(".")
print(list(utils.make_grid(transforms.Resize(2)(dataset.data[:, None])).shape))
dataset[0]
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert run.stdout.strip() == b"[3, 6, 27]"
    assert b"`vision` extra" in run.stderr.splitlines()[-1]
