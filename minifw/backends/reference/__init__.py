"""Each kernel once, for NumPy and CuPy arrays alike. These define the right answer."""

__all__: list[str] = []
