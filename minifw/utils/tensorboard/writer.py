"""Writing summaries to the event files that TensorBoard reads."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.projector import ProjectorConfig, visualize_embeddings
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from minifw.nn import Module
from minifw.utils.tensorboard import summary
from minifw.utils.tensorboard._arrays import rendered
from minifw.utils.tensorboard._embedding import write_embedding
from minifw.utils.tensorboard._graph import graph_of


class FileWriter(EventFileWriter):  # type: ignore[misc]
    """One event file in `log_dir`, which a thread writes in the background."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str],
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        super().__init__(str(log_dir), max_queue, flush_secs, filename_suffix)

    def add_event(
        self, event: Event, step: int | None = None, walltime: float | None = None
    ) -> None:
        """Write an `Event` message, stamped with `walltime` or else the present."""
        event.wall_time = time.time() if walltime is None else walltime
        event.step = event.step if step is None else int(step)
        super().add_event(event)

    def add_summary(
        self, summary: Any, global_step: int | None = None, walltime: float | None = None
    ) -> None:
        """Write a `Summary` message."""
        self.add_event(Event(summary=summary), global_step, walltime)


class SummaryWriter:
    """Logs values for `tensorboard --logdir`. They may be tensors on any device, or arrays.

    `log_dir` defaults to `runs/DATE_TIME_HOST` and the `comment`. `purge_step` hides what earlier
    writers have logged there from that step on. The other options are those of `FileWriter`.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        run = f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        self.log_dir = log_dir or os.path.join("runs", run)
        self._options = max_queue, flush_secs, filename_suffix
        self._embeddings: dict[str, Any] = {}
        self.all_writers: dict[str, FileWriter] = {}
        writer = self._get_file_writer()
        if purge_step is not None:
            writer.add_event(Event(file_version="brain.Event:2"), purge_step)
            writer.add_event(Event(session_log={"status": "START"}), purge_step)

    @property
    def file_writer(self) -> FileWriter | None:
        """The writer of the main file, or None once that is closed."""
        return self.all_writers.get(str(self.log_dir))

    def _get_file_writer(self, run: str | None = None) -> FileWriter:
        """The writer for the folder or for a run within it. After `close` it starts a new file."""
        folder = os.path.join(self.log_dir, run) if run else str(self.log_dir)
        if folder not in self.all_writers:
            self.all_writers[folder] = FileWriter(folder, *self._options)
        return self.all_writers[folder]

    def _add(self, message: Any, step: int | None = None, walltime: float | None = None) -> None:
        self._get_file_writer().add_summary(message, step, walltime)

    def get_logdir(self) -> str | os.PathLike[str]:
        """The folder of the event files."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Log a number. `new_style` stores it as a tensor, and `double_precision` as float64."""
        message = summary.scalar(
            tag, scalar_value, new_style=new_style, double_precision=double_precision
        )
        self._add(message, global_step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Log several numbers in one chart, each as a run of its own."""
        for tag, value in tag_scalar_dict.items():
            writer = self._get_file_writer(f"{main_tag.replace('/', '_')}_{tag}")
            writer.add_summary(summary.scalar(main_tag, value), global_step, walltime)

    def add_text(
        self,
        tag: str,
        text_string: str,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Log text in Markdown."""
        self._add(summary.text(tag, text_string), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: int | None = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """Log a distribution. By default the bins grow by a tenth; other `bins` are NumPy's."""
        self._add(summary.histogram(tag, values, bins, max_bins), global_step, walltime)

    def add_histogram_raw(
        self,
        tag: str,
        min: Any,
        max: Any,
        num: Any,
        sum: Any,
        sum_squares: Any,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Log a histogram from its totals, and from the right edge and count of each bucket."""
        message = summary.histogram_raw(
            tag, min, max, num, sum, sum_squares, bucket_limits, bucket_counts
        )
        self._add(message, global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Log an image of bytes, or of values from 0 to 1. `dataformats` names its axes."""
        self._add(summary.image(tag, img_tensor, 1, dataformats), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Log a batch of images as one, with eight to a row."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Any,
        box_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: Sequence[str] | None = None,
    ) -> None:
        """Log an image with boxes, each of which is a row (left, top, right, bottom) in pixels."""
        message = summary.image_boxes(tag, img_tensor, box_tensor, rescale, dataformats, labels)
        self._add(message, global_step, walltime)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: int | None = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        """Log a Matplotlib figure, or a list of them, as an image."""
        images = [rendered(x, close) for x in (figure if isinstance(figure, list) else [figure])]
        self.add_image(tag, np.stack(images), global_step, walltime, "NHWC")

    def add_video(
        self,
        tag: str,
        vid_tensor: Any,
        global_step: int | None = None,
        fps: float = 4,
        walltime: float | None = None,
    ) -> None:
        """Log clips [N, T, C, H, W], side by side in an animated GIF."""
        self._add(summary.video(tag, vid_tensor, fps), global_step, walltime)

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: int | None = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        """Log one channel of sound, clipped to [-1, 1]."""
        self._add(summary.audio(tag, snd_tensor, sample_rate), global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: int | None = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log precision against recall, for labels of 0 or 1 and predicted probabilities."""
        message = summary.pr_curve(tag, labels, predictions, num_thresholds, weights)
        self._add(message, global_step, walltime)

    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: Any,
        false_positive_counts: Any,
        true_negative_counts: Any,
        false_negative_counts: Any,
        precision: Any,
        recall: Any,
        global_step: int | None = None,
        num_thresholds: int = 127,
        weights: None = None,
        walltime: float | None = None,
    ) -> None:
        """Log precision against recall, from their values and the counts at each threshold."""
        message = summary.pr_curve_raw(
            tag,
            true_positive_counts,
            false_positive_counts,
            true_negative_counts,
            false_negative_counts,
            precision,
            recall,
            num_thresholds,
            weights,
        )
        self._add(message, global_step, walltime)

    def add_mesh(
        self,
        tag: str,
        vertices: Any,
        colors: Any = None,
        faces: Any = None,
        config_dict: Mapping[str, Any] | None = None,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Log points or triangles. Each part is [batch, count, 3], and colours go up to 255."""
        self._add(summary.mesh(tag, vertices, colors, faces, config_dict), global_step, walltime)

    def add_custom_scalars(self, layout: Mapping[str, Mapping[str, Sequence[Any]]]) -> None:
        """Lay out charts of scalars: {category: {title: ["Multiline" or "Margin", tags]}}."""
        self._add(summary.custom_scalars(layout))

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
        run_name: str | None = None,
        global_step: int | None = None,
    ) -> None:
        """Log settings and their results, as a run within the folder, by default named by time."""
        messages = summary.hparams(hparam_dict, metric_dict, hparam_domain_discrete)
        with SummaryWriter(os.path.join(self.log_dir, run_name or str(time.time()))) as run:
            for message in (*messages, *(summary.scalar(*item) for item in metric_dict.items())):
                run._add(message, global_step)

    def add_graph(
        self,
        model: Module,
        input_to_model: Any = None,
        verbose: bool = False,
        use_strict_trace: bool = True,
    ) -> None:
        """Log the ops that a model runs for an input, or a tuple of them, in evaluation mode.

        The model, the inputs and the random generators are left as they were. `verbose` prints
        the graph, and `use_strict_trace` refuses a model that returns a dict.
        """
        graph = graph_of(model, input_to_model, use_strict_trace)
        if verbose:
            print(graph)
        self._get_file_writer().add_event(Event(graph_def=graph.SerializeToString()))

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: int | None = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """Log the rows of a matrix for the projector, with a label and an image [C, H, W] each.

        With a `metadata_header`, each label is a row of values.
        """
        folder, step = str(self.log_dir), int(global_step or 0)
        info = write_embedding(folder, tag, step, mat, metadata, metadata_header, label_img)
        self._embeddings[info.tensor_name] = info
        visualize_embeddings(folder, ProjectorConfig(embeddings=self._embeddings.values()))

    def flush(self) -> None:
        """Wait until all that was logged is in the files."""
        for writer in self.all_writers.values():
            writer.flush()

    def close(self) -> None:
        """Flush and close the files."""
        while self.all_writers:
            self.all_writers.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
