"""TensorBoard's `Summary` message for each kind of value."""

from __future__ import annotations

import io
import json
import math
import wave
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from tensorboard.plugins.mesh import metadata as mesh_metadata
from tensorboard.plugins.pr_curve.plugin_data_pb2 import PrCurvePluginData
from tensorboard.util.tensor_util import make_tensor_proto

from minifw.utils.tensorboard._arrays import as_array, as_pixels, encoded, tiled

# Edges that grow by a tenth, from 1e-12 to 1e20 on either side of zero.
_EDGES = np.cumprod([1e-12] + [1.1] * 773)
_TENSORFLOW_BINS = np.concatenate([-_EDGES[::-1], [0], _EDGES])


def _summary(tag: str, **fields: Any) -> Summary:
    return Summary(value=[Summary.Value(tag=tag, **fields)])


def _for_plugin(plugin: str, tag: str, values: Any, content: bytes = b"") -> Summary:
    metadata = {"plugin_data": {"plugin_name": plugin, "content": content}}
    return _summary(tag, tensor=make_tensor_proto(values), metadata=metadata)


def scalar(
    name: str, tensor: Any, *, new_style: bool = False, double_precision: bool = False
) -> Summary:
    """One number. Only the new style, which stores a tensor, has double precision."""
    if (array := as_array(name, tensor)).size != 1:
        raise ValueError(f"{name}: a scalar is one number, but got shape {list(array.shape)}")
    if not (new_style or double_precision):
        return _summary(name, simple_value=float(array.item()))
    return _for_plugin(
        "scalars", name, array.reshape(()).astype("f8" if double_precision else "f4")
    )


def text(tag: str, text: str) -> Summary:
    """Text in Markdown."""
    if not isinstance(text, str):
        raise TypeError(f"{tag}: text has to be a str, but got {type(text).__name__}")
    return _for_plugin("text", f"{tag}/text_summary", [text])


def histogram(name: str, values: Any, bins: Any, max_bins: int | None = None) -> Summary:
    """`bins` is "tensorflow", or as for NumPy. Neighbours are merged to leave about `max_bins`."""
    array = as_array(name, values).astype(np.float64).ravel()
    is_default = isinstance(bins, str) and bins == "tensorflow"
    counts, edges = np.histogram(array, _TENSORFLOW_BINS if is_default else bins)
    if not counts.any():
        raise ValueError(f"{name}: the histogram is empty: no bin holds any of {array.size} values")
    if max_bins and len(counts) > max_bins:
        starts = np.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = np.add.reduceat(counts, starts), edges[[*starts, -1]]
    first, last = np.flatnonzero(counts)[[0, -1]]
    # A bucket has only a right edge, so an empty one gives the first its left edge.
    buckets = edges[first : last + 2], [0, *counts[first : last + 1]]
    totals = array.min(), array.max(), array.size, array.sum(), array @ array
    return histogram_raw(name, *totals, *buckets)


def histogram_raw(
    name: str,
    min: Any,
    max: Any,
    num: Any,
    sum: Any,
    sum_squares: Any,
    bucket_limits: Any,
    bucket_counts: Any,
) -> Summary:
    """A histogram from its totals, and from the right edge and the count of each bucket."""
    if len(bucket_limits) != len(bucket_counts):
        raise ValueError(f"{name}: {len(bucket_limits)} limits, but {len(bucket_counts)} counts")
    fields = dict(min=min, max=max, num=num, sum=sum, sum_squares=sum_squares)
    fields |= dict(bucket_limit=bucket_limits, bucket=bucket_counts)
    return _summary(name, histo={key: as_array(name, x).tolist() for key, x in fields.items()})


def image(tag: str, tensor: Any, rescale: float = 1, dataformats: str = "NCHW") -> Summary:
    """An image, or a batch of them with eight to a row."""
    return image_boxes(tag, tensor, np.empty((0, 4)), rescale, dataformats)


def image_boxes(
    tag: str,
    tensor_image: Any,
    tensor_boxes: Any,
    rescale: float = 1,
    dataformats: str = "CHW",
    labels: Sequence[str] | None = None,
) -> Summary:
    """An image with boxes, each of which is a row (left, top, right, bottom) in pixels."""
    pixels, boxes = as_pixels(tag, tensor_image, dataformats), as_array(tag, tensor_boxes)
    names = [labels] if isinstance(labels, str) else labels or [""] * len(boxes)
    if len(names) != len(boxes) or (boxes.size and boxes.shape[1:] != (4,)):
        raise ValueError(f"{tag}: needs boxes [{len(names)}, 4], but got {list(boxes.shape)}")
    picture = tiled(pixels, min(len(pixels), 8))
    pen = ImageDraw.Draw(picture)
    for (left, top, right, bottom), name in zip(boxes.tolist(), names, strict=True):
        pen.line([left, top, left, bottom, right, bottom, right, top, left, top], "red", 2)
        pen.text((left + 3, top + 1), name, "red")
    size = int(picture.width * rescale), int(picture.height * rescale)
    return _picture(tag, picture, encoded(picture.resize(size, Image.Resampling.LANCZOS)))


def video(tag: str, tensor: Any, fps: float = 4) -> Summary:
    """Clips [N, T, C, H, W], side by side in an animated GIF."""
    if fps <= 0:
        raise ValueError(f"{tag}: fps has to be positive, but got {fps}")
    pixels = as_pixels(tag, tensor, "NTCHW", "TNHWC")
    first, *rest = (tiled(frame, math.ceil(len(frame) ** 0.5)) for frame in pixels)
    gif = encoded(first, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0)
    return _picture(tag, first, gif)


def _picture(tag: str, picture: Image.Image, file: bytes) -> Summary:
    size = dict(height=picture.height, width=picture.width, colorspace=len(picture.getbands()))
    return _summary(tag, image=Summary.Image(encoded_image_string=file, **size))


def audio(tag: str, tensor: Any, sample_rate: int = 44100) -> Summary:
    """One channel of sound, clipped to [-1, 1]."""
    if (samples := as_array(tag, tensor).squeeze()).ndim != 1:
        raise ValueError(f"{tag}: needs one channel of sound, but got {list(samples.shape)}")
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, sample_rate, len(samples), "NONE", ""))
        sound.writeframes((samples.astype(float).clip(-1, 1) * 32767).astype("i2").tobytes())
    fields = dict(sample_rate=sample_rate, num_channels=1, length_frames=len(samples))
    wav = Summary.Audio(encoded_audio_string=file.getvalue(), content_type="audio/wav", **fields)
    return _summary(tag, audio=wav)


def pr_curve(
    tag: str, labels: Any, predictions: Any, num_thresholds: int = 127, weights: Any = None
) -> Summary:
    """Precision and recall of probabilities, at evenly spaced thresholds."""
    truth, scores = as_array(tag, labels).astype(float), as_array(tag, predictions)
    if truth.shape != scores.shape:
        raise ValueError(f"{tag}: labels {list(truth.shape)}, but predictions {list(scores.shape)}")
    weight = as_array(tag, 1 if weights is None else weights)
    buckets, span = np.floor(scores * (num_thresholds - 1)), (0, num_thresholds - 1)
    tp, fp = (
        np.histogram(buckets, num_thresholds, span, weights=share * weight)[0][::-1].cumsum()[::-1]
        for share in (truth, 1 - truth)
    )
    precision, recall = tp / np.maximum(tp + fp, 1e-7), tp / max(tp[0], 1e-7)
    return pr_curve_raw(tag, tp, fp, fp[0] - fp, tp[0] - tp, precision, recall, num_thresholds)


def pr_curve_raw(
    tag: str,
    tp: Any,
    fp: Any,
    tn: Any,
    fn: Any,
    precision: Any,
    recall: Any,
    num_thresholds: int = 127,
    weights: None = None,
) -> Summary:
    """A curve from the true and false positives and negatives at each threshold."""
    if weights is not None:
        raise ValueError(f"{tag}: counts cannot be weighted afterwards; use add_pr_curve")
    rows = np.stack([as_array(tag, row) for row in (tp, fp, tn, fn, precision, recall)])
    content = PrCurvePluginData(num_thresholds=num_thresholds).SerializeToString()
    return _for_plugin("pr_curves", tag, rows.astype(np.float32), content)


def mesh(tag: str, vertices: Any, colors: Any, faces: Any, config_dict: Any) -> Summary:
    """Points or triangles in space. Each part is [batch, count, 3]."""
    # The keys are the plugin's numbers for the parts.
    parts = {
        k: as_array(tag, x) for k, x in {1: vertices, 2: faces, 3: colors}.items() if x is not None
    }
    present, result = mesh_metadata.get_components_bitmask(parts), Summary()
    for kind, array in parts.items():
        if array.shape[2:] != (3,):
            raise ValueError(
                f"{tag}: a mesh's parts are [batch, count, 3], not {list(array.shape)}"
            )
        config = json.dumps(config_dict or {}, sort_keys=True)
        result.value.add(
            tag=mesh_metadata.get_instance_name(tag, kind),
            tensor=make_tensor_proto(array.astype(np.float32)),
            metadata=mesh_metadata.create_summary_metadata(
                tag, None, kind, present, array.shape, json_config=config
            ),
        )
    return result


def custom_scalars(layout: Mapping[str, Mapping[str, Sequence[Any]]]) -> Summary:
    """Charts of several scalars: {category: {title: ["Multiline" or "Margin", tags]}}."""
    categories = [
        {"title": category, "chart": [_chart(title, *chart) for title, chart in charts.items()]}
        for category, charts in layout.items()
    ]
    content = Layout(category=categories).SerializeToString()
    return _for_plugin("custom_scalars", "custom_scalars__config__", content)


def _chart(title: str, kind: str, tags: Sequence[str]) -> dict[str, Any]:
    if kind != "Margin":
        return {"title": title, "multiline": {"tag": tags}}
    if len(tags) != 3:
        raise ValueError(
            f"{title}: a margin chart needs the tags (value, lower, upper), not {tags}"
        )
    series = dict(zip(("value", "lower", "upper"), tags, strict=True))
    return {"title": title, "margin": {"series": [series]}}


def hparams(
    hparam_dict: Mapping[str, Any] | None = None,
    metric_dict: Mapping[str, Any] | None = None,
    hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
) -> tuple[Summary, ...]:
    """The three summaries of a run's settings: the experiment, its start, and its end."""
    if not isinstance(hparam_dict, Mapping) or not isinstance(metric_dict, Mapping):
        raise TypeError("hparams: hparam_dict and metric_dict have to be dicts")
    values = {name: _setting(name, x) for name, x in hparam_dict.items() if x is not None}
    domains = {
        name: [_setting(name, x) for x in domain]
        for name, domain in (hparam_domain_discrete or {}).items()
    }
    if unknown := domains.keys() - hparam_dict.keys():
        raise TypeError(f"hparams: {', '.join(unknown)} has a domain, but is not in hparam_dict")
    experiment = HParamsPluginData(
        experiment={"metric_infos": [{"name": {"tag": tag}} for tag in metric_dict]}
    )
    start = HParamsPluginData(session_start_info={})
    for name, value in values.items():
        kind = "DATA_TYPE_STRING" if isinstance(value, str) else "DATA_TYPE_FLOAT64"
        info = experiment.experiment.hparam_infos.add(name=name, type=kind)
        if name in domains:
            info.domain_discrete.extend(domains[name])
        field = "string_value" if isinstance(value, str) else "number_value"
        setattr(start.session_start_info.hparams[name], field, value)
    end = HParamsPluginData(session_end_info={"status": "STATUS_SUCCESS"})
    return tuple(
        _summary(
            f"_hparams_/{data.WhichOneof('data')}",
            metadata=hparams_metadata.create_summary_metadata(data),
        )
        for data in (experiment, start, end)
    )


def _setting(name: str, value: Any) -> str | float:
    if isinstance(value, str):
        return value
    array = as_array(name, value)
    return float(array.item()) if array.size == 1 else str(array.tolist())
