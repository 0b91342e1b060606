"""The first `import torch` of a spawned process gets here, and is given minifw instead."""

from minifw.compat import install

install()
