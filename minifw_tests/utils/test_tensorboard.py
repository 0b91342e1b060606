"""Logging for TensorBoard: what is read back from the files."""

import importlib
import io

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.util.tensor_util import make_ndarray

import minifw
from minifw import nn
from minifw.utils.tensorboard import SummaryWriter
from minifw_tests.processes import python

X = np.random.default_rng(0).random((10, 3, 6, 6), np.float32)
ROW = X.ravel()[:50]

CALLS = {
    "scalar": lambda w, t: w.add_scalar("a/b", t(X[:1, 0, 0, 0]), 3),
    "new style": lambda w, t: w.add_scalar("a", 0.1, 3, 5.0, True, True),
    "scalars": lambda w, t: w.add_scalars("a/b", {"x": 1, "y/z": t(X).sum().round()}, 2),
    "text": lambda w, t: w.add_text("a", "*é*", 1),
    "histogram": lambda w, t: w.add_histogram("a", t(np.arange(-9, 30) / 4), 1),
    "few bins": lambda w, t: w.add_histogram("a", np.arange(10), bins=7, max_bins=3),
    "raw histogram": lambda w, t: w.add_histogram_raw("a", 0, 2, 3, 4, 5, [1, 2], [2, 1]),
    "image": lambda w, t: w.add_image("a", t(X[0] * 2 - 0.5)),
    "grey": lambda w, t: w.add_image("a", (X[0, 0, :4] * 255).astype("u1"), dataformats="WH"),
    "images": lambda w, t: w.add_images("a", t(X[:, :1])),
    "boxes": lambda w, t: w.add_image_with_boxes("a", t(X[0]), np.array([[1, 1, 4, 4]]), rescale=2),
    "audio": lambda w, t: w.add_audio("a", t(ROW[None] - 0.5), sample_rate=8000),
    "curve": lambda w, t: w.add_pr_curve("a", t(ROW[::-1] > 0.5), t(ROW), 1, 11, np.arange(50)),
    "raw curve": lambda w, t: w.add_pr_curve_raw("a", *X[0, 0], num_thresholds=6),
    "mesh": lambda w, t: w.add_mesh("a", t(X[0, ..., :3]), X[1, ..., :3], np.ones((3, 1, 3))),
    "layout": lambda w, t: w.add_custom_scalars({"c": {"m": ["Margin", ["a", "b", "c"]]}}),
    "lines": lambda w, t: w.add_custom_scalars({"c": {"l": ["Multiline", ["a", "b"]]}}),
    "hparams": lambda w, t: w.add_hparams(
        {"a": 1, "b": "x", "c": True, "d": None}, {"m": 0.5}, {"b": ["x", "y"]}, "run", 4
    ),
    "embedding": lambda w, t: w.add_embedding(
        t(X[:5, 0, 0]), [["a", 1]] * 5, t(X[:5]), 3, "a/b%", ["x", "y"]
    ),
}


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data))).tolist()


def decoded(value):
    """A value of a summary, apart from how its tensor, image or map happens to be encoded."""
    parts, plugin = [], value.metadata.plugin_data
    if value.HasField("tensor"):
        parts += [value.tensor.dtype, make_ndarray(value.tensor).tolist()]
        value.ClearField("tensor")
    if value.HasField("image"):
        parts.append(pixels(value.image.encoded_image_string))
        value.image.ClearField("encoded_image_string")
    if plugin.plugin_name == "hparams":
        parts.append(HParamsPluginData.FromString(plugin.content))
        plugin.ClearField("content")
    return value, parts


def contents(folder):
    found = {}
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        if "tfevents" in path.name:
            events = LegacyEventFileLoader(str(path)).Load()
            found[path.parent.relative_to(folder)] = [
                (event.step, event.session_log, list(map(decoded, event.summary.value)))
                for event in events
            ]
        else:
            read = pixels if path.suffix == ".png" else bytes
            found[path.relative_to(folder)] = read(path.read_bytes())
    return found


@pytest.mark.parametrize("name", CALLS)
def test_the_files_hold_what_pytorchs_do(torch, name, tmp_path):
    for framework in (minifw, torch):
        module = importlib.import_module(f"{framework.__name__}.utils.tensorboard")
        with module.SummaryWriter(str(tmp_path / framework.__name__), purge_step=1) as writer:
            CALLS[name](writer, framework.tensor)
    assert contents(tmp_path / "minifw") == contents(tmp_path / "torch")


@pytest.fixture
def writer(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        yield writer


def read(writer):
    writer.flush()
    return EventAccumulator(str(writer.get_logdir())).Reload()


@pytest.mark.parametrize("dtype", [minifw.bfloat16, minifw.float16, minifw.float64])
def test_any_tensor_is_taken(writer, device, dtype):
    x = minifw.ones(1, 2, 2, dtype=dtype, device=device, requires_grad=True)
    writer.add_scalar("s", x.sum(), minifw.tensor(7), walltime=5)
    writer.add_histogram("h", x)
    writer.add_image("i", x)
    events = read(writer)
    assert [(e.wall_time, e.step, e.value) for e in events.Scalars("s")] == [(5, 7, 4)]
    assert events.Histograms("h")[0].histogram_value.sum == 4
    assert pixels(events.Images("i")[0].encoded_image_string) == [[[255] * 3] * 2] * 2


def test_a_video_is_a_gif(writer):
    writer.add_video("v", minifw.rand(3, 5, 1, 4, 6), fps=10)
    gif = Image.open(io.BytesIO(read(writer).Images("v")[0].encoded_image_string))
    assert (gif.n_frames, gif.size, gif.info["duration"]) == (5, (12, 8), 100)


def test_a_figure(writer):
    figures = pytest.importorskip("matplotlib.figure")
    writer.add_figure("f", [figures.Figure((2, 1), dpi=10) for _ in range(2)])
    assert read(writer).Images("f")[0].width == 40


def test_the_default_folder_and_writing_after_close(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with SummaryWriter(comment="-try") as writer:
        writer.close()
        assert writer.file_writer is None
        writer.add_scalar("s", 1)
    assert len(list(tmp_path.glob("runs/*-try/events.*"))) == 2


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.calls = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)), 0

    def forward(self, x):
        self.calls += 1
        return {"y": self.body(x.add_(minifw.rand(3))).relu_()}


def test_a_graph_is_connected_and_changes_nothing(writer):
    model, x, state = Noisy(), minifw.zeros(2, 3), minifw.get_rng_state()
    writer.add_graph(model, x, use_strict_trace=False)
    assert (model.training, model.calls, x.any().item()) == (True, 0, False)
    assert minifw.equal(state, minifw.get_rng_state())
    nodes = {node.name: node for node in read(writer).Graph().node}
    reached = ["output/0"]
    for name in reached:
        reached += [source.partition(":")[0] for source in nodes[name].input]
    assert {"input/0", "Noisy/body/0/weight", "Noisy/body/1/running_mean"} <= set(reached)
    (product,) = {name for name in reached if name.startswith("Noisy/body/0/addmm")}
    assert [d.size for d in nodes[product].attr["_output_shapes"].list.shape[0].dim] == [2, 4]
    assert nodes[product].input[0] != "input/0"  # it reads what the write has left


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: w.add_scalar("a", ROW), r"one number, but got shape \[50\]"),
        (lambda w: w.add_scalar("a", "1"), "real numbers"),
        (lambda w: w.add_text("a", 1), "has to be a str"),
        (lambda w: w.add_histogram("a", [float("nan")]), "empty"),
        (lambda w: w.add_image("a", X), "dataformats='CHW'"),
        (lambda w: w.add_image("a", X[0].T), "1 to 4 channels"),
        (lambda w: w.add_image_with_boxes("a", X[0], X[0, 0]), "needs boxes"),
        (lambda w: w.add_audio("a", X), "one channel"),
        (lambda w: w.add_pr_curve("a", ROW, X), "predictions"),
        (lambda w: w.add_embedding(X[0, 0], ["a"]), "a row for each label"),
        (lambda w: w.add_hparams({"a": {}}, {}), "a: needs real numbers"),
        (lambda w: w.add_graph(len), "expected a Module"),
        (lambda w: w.add_graph(Noisy(), minifw.ones(2, 3)), "use_strict_trace=False"),
    ],
)
def test_bad_input_is_named(writer, call, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        call(writer)


def test_the_import_names_the_missing_package():
    code = "import sys; sys.modules['tensorboard'] = None; import minifw.utils.tensorboard"
    assert "pip install tensorboard" in python("-c", code).stderr
