"""The first `import torchvision` of a spawned process gets here, and is given minifw instead."""

from minifw.compat import install

install()
