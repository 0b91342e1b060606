"""Downloading, from a server on loopback."""

import gzip
import hashlib
import io
import tarfile

import pytest

from minifw.vision import datasets
from minifw_tests import serving

server = serving.server


@pytest.fixture
def fetch_mnist(server, mnist_files, monkeypatch, tmp_path):
    server.files = {f"{name}.gz": gzip.compress(data) for name, data in mnist_files.items()}
    resources = [(name, hashlib.md5(data).hexdigest()) for name, data in server.files.items()]
    monkeypatch.setattr(datasets.MNIST, "resources", resources)

    def fetch(*manners):
        monkeypatch.setattr(datasets.MNIST, "mirrors", [f"{server.url}/{m}/" for m in manners])
        return datasets.MNIST(tmp_path, download=True)

    return fetch


@pytest.fixture
def fetch_cifar(server, cifar_files, monkeypatch, tmp_path):
    def fetch(*other_members):
        packed = io.BytesIO()
        members = {f"cifar-10-batches-py/{name}": data for name, data in cifar_files.items()}
        with tarfile.open(fileobj=packed, mode="w:gz") as tar:
            for name, data in (members | dict.fromkeys(other_members, b"")).items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
        server.files = {"cifar": packed.getvalue()}
        monkeypatch.setattr(datasets.CIFAR10, "url", f"{server.url}/good/cifar")
        monkeypatch.setattr(datasets.CIFAR10, "tgz_md5", hashlib.md5(packed.getvalue()).hexdigest())
        return datasets.CIFAR10(tmp_path, download=True)

    return fetch


def files_in(folder):
    return {path.name for path in folder.rglob("*") if path.is_file()}


def test_mnist_is_fetched_once(fetch_mnist, server, mnist_files, tmp_path, capsys):
    assert fetch_mnist("good").targets.tolist() == [0, 1, 2, 3, 4]
    assert "t10k-labels-idx1-ubyte.gz: 100%" in capsys.readouterr().err
    assert files_in(tmp_path / "MNIST" / "raw") == {*mnist_files, *server.files}
    assert len(fetch_mnist("good")) == 5
    assert len(server.requests) == 4


def test_an_archive_on_disk_is_used_if_it_is_intact(fetch_mnist, server, tmp_path):
    folder = tmp_path / "MNIST" / "raw"
    folder.mkdir(parents=True)
    for name, data in (server.files | {"t10k-images-idx3-ubyte.gz": b"half"}).items():
        (folder / name).write_bytes(data)
    assert len(fetch_mnist("good")) == 5
    assert server.requests == ["/good/t10k-images-idx3-ubyte.gz"]


@pytest.mark.parametrize(
    ("manner", "complaint"),
    [("absent", "404"), ("cut", "ended after 20 of"), ("wrong", "MD5 checksum is")],
)
def test_a_failure_is_explained_and_leaves_nothing(fetch_mnist, tmp_path, manner, complaint):
    with pytest.raises(RuntimeError, match=f"{manner}/train-images-idx3-ubyte.gz: .*{complaint}"):
        fetch_mnist(manner)
    assert not files_in(tmp_path)


def test_the_next_mirror_takes_over(fetch_mnist, server):
    assert fetch_mnist("absent", "cut", "wrong", "unsized").data[4].unique().tolist() == [40]
    assert len(server.requests) == 16


def test_cifar_is_fetched_and_a_lost_batch_restored(fetch_cifar, server, cifar_files, tmp_path):
    assert fetch_cifar().targets == [1, 0] * 5
    folder = tmp_path / "cifar-10-batches-py"
    (folder / "test_batch").rename(folder / "mine")
    assert len(datasets.CIFAR10(tmp_path, train=False, download=True)) == 2
    assert files_in(tmp_path) == {*cifar_files, "mine", "cifar-10-python.tar.gz"}
    assert len(server.requests) == 1


def test_an_archive_cannot_write_outside_its_folder(fetch_cifar, tmp_path):
    with pytest.raises(RuntimeError, match=r"cannot be unpacked: .*outside"):
        fetch_cifar("../stray")
    assert [path.name for path in tmp_path.iterdir()] == ["cifar-10-python.tar.gz"]
