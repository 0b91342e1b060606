"""`minifw demo`: a small ConvNet, and the images that it learns to classify."""

from minifw.demo.datasets import DatasetError, Split, load_digits, load_idx
from minifw.demo.training import accuracy, make_network, train

__all__ = ["DatasetError", "Split", "accuracy", "load_digits", "load_idx", "make_network", "train"]
