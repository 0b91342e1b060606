"""Not PyTorch: importing this gives minifw instead. `pip uninstall torch` removes it."""

from minifw.compat import install

install()
