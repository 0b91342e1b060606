"""The ops, one family a file. Users reach them in `minifw`, `Tensor` and `nn.functional`."""
