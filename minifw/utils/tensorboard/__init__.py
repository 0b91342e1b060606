"""Logging for TensorBoard, in its own package's formats."""

try:
    from tensorboard.summary.writer.record_writer import RecordWriter
except ImportError as error:
    raise ImportError(
        "logging for TensorBoard needs its package: pip install tensorboard"
    ) from error

from minifw.utils.tensorboard.writer import FileWriter, SummaryWriter

__all__ = ["FileWriter", "RecordWriter", "SummaryWriter"]
