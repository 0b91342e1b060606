"""The ops, one family a file. Users reach them as `minifw.*`, as methods, and in `nn.functional`."""

__all__: list[str] = []
