"""The `minifw` command, as a user runs it."""

import gzip
import re
import struct
import subprocess
import sys

import numpy as np
import pytest

import minifw
from minifw import demo
from minifw.__main__ import main
from minifw_tests.comparing import assert_same


def idx(array):
    header = bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape)
    return header + array.astype(np.uint8).tobytes()


@pytest.fixture
def folder(tmp_path):
    """MNIST-format files where label 1 has a bright top. The training files are gzipped."""
    rng = np.random.default_rng(0)
    for part, count, suffix in (("train", 257, ".gz"), ("t10k", 40, "")):
        labels, images = rng.integers(0, 2, count), rng.integers(0, 100, (count, 6, 9))
        images[labels == 1, :3] += 150
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            data = gzip.compress(idx(array)) if suffix else idx(array)
            (tmp_path / f"{part}-{name}-ubyte{suffix}").write_bytes(data)
    return tmp_path


def reported_accuracy(output):
    return float(re.fullmatch(r"test accuracy: (\d+\.\d)%", output.splitlines()[-1])[1])


def test_the_demo_learns_the_digits(kernel_set, capsys):
    assert main(["demo"]) == 0
    output, progress = capsys.readouterr()
    assert f"1437 images of 8x8 (cpu, {kernel_set} kernels)" in output
    assert "epoch 10/10" in progress
    assert reported_accuracy(output) >= 97


def test_idx_files_as_downloads_leave_them(folder):
    clean = demo.load_idx(folder)
    (folder / PACKED).write_bytes(gzip.decompress((folder / PACKED).read_bytes()))
    for path in list(folder.iterdir()):
        path.rename(folder / path.name.upper())
        (folder / f"._{path.name}").touch()
    assert_same(demo.load_idx(folder), clean)


def test_the_demo_reads_idx_files(folder, capsys):
    assert main(["demo", "--data", str(folder), "--epochs", "5"]) == 0
    output, progress = capsys.readouterr()
    assert "epoch 5/5" in progress
    assert reported_accuracy(output) == 100


IMAGES, LABELS = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"
PACKED = "train-images-idx3-ubyte.gz"


@pytest.mark.parametrize(
    ("name", "damage", "complaint"),
    [
        (IMAGES, None, f"{IMAGES}: no such file"),
        (IMAGES, lambda data: data[:-1], f"{IMAGES}: is truncated"),
        (IMAGES, lambda data: data[:9], f"{IMAGES}: is truncated"),
        (IMAGES, lambda data: b"", f"{IMAGES}: is truncated"),
        (IMAGES, lambda data: data + b"!", f"{IMAGES}: is too long"),
        (IMAGES, lambda data: b"<html>Not Found</html>", f"{IMAGES}: is not an IDX file"),
        (IMAGES, lambda data: idx(np.zeros(40)), f"{IMAGES}: is not an IDX file of 3-D"),
        (IMAGES, lambda data: idx(np.zeros((40, 6, 8))), "are [6, 9], but test images [6, 8]"),
        (IMAGES, lambda data: idx(np.zeros((40, 2, 9))), "at least 4 by 4"),
        (LABELS, lambda data: idx(np.zeros(39)), "has 39 labels"),
        (LABELS, lambda data: idx(np.full(40, 7)), "test labels go up to 7"),
        (PACKED, lambda data: data[:500], f"{PACKED}: is truncated"),
        (PACKED, lambda data: data[:50] + bytes(50) + data[100:], f"{PACKED}: cannot be read"),
        (PACKED, lambda data: b"plain text", f"{PACKED}: cannot be read"),
    ],
)
def test_a_bad_file_gets_one_clear_line(folder, capsys, name, damage, complaint):
    if damage is None:
        (folder / name).unlink()
    else:
        (folder / name).write_bytes(damage((folder / name).read_bytes()))
    assert main(["demo", "--data", str(folder)]) == 1
    output, errors = capsys.readouterr()
    assert not output
    assert errors.count("\n") == 1
    assert complaint in errors


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(["--data", "nowhere"], "nowhere: no such folder"), (["--device", "tpu"], "unknown device")],
)
def test_a_bad_option_gets_one_clear_line(capsys, arguments, complaint):
    assert main(["demo", *arguments]) == 1
    assert complaint in capsys.readouterr().err


def test_epochs_must_be_positive(capsys):
    with pytest.raises(SystemExit):
        main(["demo", "--epochs", "0"])
    assert "at least 1" in capsys.readouterr().err


def test_python_dash_m_runs_info():
    command = [sys.executable, "-Pm", "minifw", "info"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    facts = {name: fact.strip() for name, fact in (line.split(":", 1) for line in lines)}
    assert facts["minifw"] == minifw.__version__
    assert facts["threads"] == str(minifw.get_num_threads())
    assert facts["kernels"].startswith("native") == minifw.backends.native.is_available()
    assert facts["cuda"].startswith("not available") != minifw.cuda.is_available()
