"""Datasets of (image, class index) pairs, in torchvision's folder layouts."""

from __future__ import annotations

import abc
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import minifw
from minifw.core.lazy import loader as _loader
from minifw.utils.data import Dataset
from minifw.vision._batches import read_fields
from minifw.vision._download import download, gunzip, untar
from minifw.vision._idx import read_idx
from minifw.vision._listing import class_names, files_below, files_ending_in
from minifw.vision._pillow import pillow
from minifw.vision._reading import default_loader
from minifw.vision.transforms.functional import to_pil_image

__all__ = [
    "CIFAR10", "CIFAR100", "MNIST", "FakeData", "FashionMNIST", "ImageFolder", "default_loader",
]  # fmt: skip

_Transform = Callable[[Any], Any] | None
_Root = str | os.PathLike[str]


class _Images(Dataset[tuple[Any, Any]]):
    classes: list[str]

    def __init__(self, root: Any, transform: _Transform, target_transform: _Transform) -> None:
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform, self.target_transform = transform, target_transform

    def _transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )


class _Published(_Images, abc.ABC):
    """A training and a test split, which can be downloaded, and are held in memory."""

    data: Any
    targets: Any

    def __init__(
        self,
        root: _Root,
        train: bool = True,
        transform: _Transform = None,
        target_transform: _Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform, target_transform)
        self.train = train
        if download:
            self.download()
        files = self._files(train)
        for path in files:
            if not path.is_file():
                raise RuntimeError(f"Dataset not found: there is no {path}; pass download=True")
        self._load(files)
        self.class_to_idx = _numbered(self.classes)

    def download(self) -> None:
        """Fetch and unpack the files of both splits, unless they are all there."""
        if not all(path.is_file() for path in self._files(True) + self._files(False)):
            self._download()

    @abc.abstractmethod
    def _files(self, train: bool) -> list[Path]: ...

    @abc.abstractmethod
    def _download(self) -> None: ...

    @abc.abstractmethod
    def _load(self, files: list[Path]) -> None: ...

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image = pillow().fromarray(np.asarray(self.data[index]))
        return self._transformed(image, int(self.targets[index]))


def _numbered(classes: list[str]) -> dict[str, int]:
    return {name: index for index, name in enumerate(classes)}


class MNIST(_Published):
    """Handwritten digits, 28 by 28 and grey, in `root/MNIST/raw`.

    `data` is a uint8 tensor [count, 28, 28], and `targets` an int64 tensor.
    """

    mirrors = [
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "http://yann.lecun.com/exdb/mnist/",
    ]
    resources = [
        ("train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        ("train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"),
        ("t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
        ("t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"),
    ]
    classes = [
        "0 - zero", "1 - one", "2 - two", "3 - three", "4 - four", "5 - five", "6 - six",
        "7 - seven", "8 - eight", "9 - nine",
    ]  # fmt: skip

    @property
    def raw_folder(self) -> str:
        """Where the IDX files are."""
        return os.path.join(self.root, type(self).__name__, "raw")

    def _files(self, train: bool) -> list[Path]:
        part = "train" if train else "t10k"
        kinds = ("images-idx3", "labels-idx1")
        return [Path(self.raw_folder, f"{part}-{kind}-ubyte") for kind in kinds]

    def _download(self) -> None:
        for name, md5 in self.resources:
            archive = Path(self.raw_folder, name)
            if not archive.with_suffix("").is_file():
                download([mirror + name for mirror in self.mirrors], archive, md5)
                gunzip(archive)

    def _load(self, files: list[Path]) -> None:
        images_path, labels_path = files
        images, labels = read_idx(images_path, 3), read_idx(labels_path, 1)
        if len(images) != len(labels):
            raise RuntimeError(
                f"{images_path} has {len(images)} images, but {labels_path} {len(labels)} labels"
            )
        self.data, self.targets = minifw.tensor(images), minifw.tensor(labels).long()


class FashionMNIST(MNIST):
    """Zalando's pictures of clothes, in MNIST's format, in `root/FashionMNIST/raw`."""

    mirrors = ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"]
    resources = [
        ("train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
        ("train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"),
        ("t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"),
        ("t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"),
    ]
    classes = [
        "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag",
        "Ankle boot",
    ]  # fmt: skip


class CIFAR10(_Published):
    """Photographs of ten kinds of things, 32 by 32 in colour, in `root/cifar-10-batches-py`.

    `data` is a uint8 NumPy array [count, 32, 32, 3], and `targets` a list.
    """

    base_folder = "cifar-10-batches-py"
    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    filename = "cifar-10-python.tar.gz"
    tgz_md5 = "c58f30108f718f92721af3b95e74349a"
    # Each file's name. torchvision has its checksum beside it; here the archive's is checked.
    train_list = [[f"data_batch_{k}", None] for k in range(1, 6)]
    test_list = [["test_batch", None]]
    meta = {"filename": "batches.meta", "key": "label_names"}

    def _files(self, train: bool) -> list[Path]:
        batches = [str(name) for name, _ in (self.train_list if train else self.test_list)]
        names = self.meta["filename"], *batches
        return [Path(self.root, self.base_folder, name) for name in names]

    def _download(self) -> None:
        download([self.url], Path(self.root, self.filename), self.tgz_md5)
        untar(Path(self.root, self.filename), Path(self.root, self.base_folder))

    def _load(self, files: list[Path]) -> None:
        meta, *batches = files
        (self.classes,) = read_fields(meta, self.meta["key"])
        parts, self.targets = [], []
        for path in batches:
            rows, labels = read_fields(path, "data", self.meta["key"].replace("_names", "s"))
            if np.shape(rows) != (len(labels), 3 * 32 * 32):
                raise RuntimeError(
                    f"{path}: has {len(labels)} labels, but pixels of shape {list(np.shape(rows))}"
                )
            parts.append(rows)
            self.targets.extend(labels)
        self.data = np.concatenate(parts).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)


class CIFAR100(CIFAR10):
    """Photographs of a hundred kinds of things, like CIFAR-10's, in `root/cifar-100-python`."""

    base_folder = "cifar-100-python"
    url = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    filename = "cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    train_list = [["train", None]]
    test_list = [["test", None]]
    meta = {"filename": "meta", "key": "fine_label_names"}


class FakeData(_Images):
    """`size` PIL images of noise, with random labels. `index + random_offset` seeds each sample.

    `image_size` is (channels, height, width).
    """

    def __init__(
        self,
        size: int = 1000,
        image_size: Sequence[int] = (3, 224, 224),
        num_classes: int = 10,
        transform: _Transform = None,
        target_transform: _Transform = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(None, transform, target_transform)
        self.size, self.image_size = size, image_size
        self.num_classes, self.random_offset = num_classes, random_offset

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if index >= len(self):
            raise IndexError(f"FakeData: has {len(self)} samples, so none at index {index}")
        generator = minifw.Generator().manual_seed(int(index) + self.random_offset)
        noise = minifw.randn(*self.image_size, generator=generator, device="cpu")
        label = minifw.randint(0, self.num_classes, (), generator=generator, device="cpu")
        return self._transformed(to_pil_image(noise), int(label))


class ImageFolder(_Images):
    """The images at any depth below `root/<class name>/`. Classes and files are sorted by name.

    Hidden files and folders are left out, and so is litter such as `__MACOSX` and `._x.jpg`.
    `loader` makes an RGB image of a path, and `is_valid_file` replaces the choice by extension.
    `samples`, also called `imgs`, lists the (path, class index) pairs.
    """

    extensions = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")

    def __init__(
        self,
        root: _Root,
        transform: _Transform = None,
        target_transform: _Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform, target_transform)
        self.loader = loader
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(
            self.root,
            class_to_idx=self.class_to_idx,
            extensions=self.extensions if is_valid_file is None else None,
            is_valid_file=is_valid_file,
            allow_empty=allow_empty,
        )
        self.imgs, self.targets = self.samples, [sample[1] for sample in self.samples]

    def find_classes(self, directory: _Root) -> tuple[list[str], dict[str, int]]:
        """The names of the classes, and the index of each. Override it to choose among them."""
        classes = class_names(directory)
        if not classes:
            raise FileNotFoundError(f"{directory}: ImageFolder needs a folder in it for each class")
        return classes, _numbered(classes)

    @staticmethod
    def make_dataset(
        directory: _Root,
        class_to_idx: dict[str, int],
        extensions: str | tuple[str, ...] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> list[tuple[str, int]]:
        """The (path, class index) pairs. Override it to take them from elsewhere."""
        if (extensions is None) == (is_valid_file is None):
            raise ValueError("make_dataset: takes either extensions or is_valid_file")
        endings = (extensions,) if isinstance(extensions, str) else tuple(extensions or ())
        samples = []
        for name, index in sorted(class_to_idx.items()):
            top = os.path.join(os.path.expanduser(directory), name)
            if is_valid_file is None:
                paths, wanted = files_ending_in(top, endings), f"ends in {endings}"
            else:
                paths, wanted = files_below(top, is_valid_file), "passes is_valid_file"
            if not paths and not allow_empty:
                raise FileNotFoundError(f"{top}: no file {wanted}; allow_empty=True accepts that")
            samples += [(path, index) for path in paths]
        return samples

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        return self._transformed(self.loader(path), target)


__getattr__ = _loader(__name__)
