"""The GPU's kernels and runtime, on CuPy. Importing this package does not import CuPy."""

__all__: list[str] = []
