"""Ready-made parametrizations. `parametrize.remove_parametrizations` takes them off again."""

from __future__ import annotations

import functools
from typing import Any

from minifw import linalg
from minifw._tensor import Tensor
from minifw.autograd.grad_mode import no_grad
from minifw.core.dtypes import finfo
from minifw.nn import functional as F
from minifw.nn.module import Module, _Module
from minifw.nn.utils.parametrize import register_parametrization
from minifw.nn.utils.reparametrizing import as_matrix, lengths, spectral_axis
from minifw.ops.array.creation import eye, zeros_like
from minifw.ops.array.joining import cat
from minifw.ops.random import randn

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]


def _tensor_of(caller: str, module: Module, name: str) -> Tensor:
    if not isinstance(weight := getattr(module, name, None), Tensor):
        raise ValueError(f"{caller}: {type(module).__name__} has no parameter or buffer {name!r}")
    return weight


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return weight_v * (weight_g / lengths(weight_v, self.dim))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return lengths(weight, self.dim), weight


def _rename_older_keys(name: str, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
    for k, key in enumerate((f"{prefix}{name}_g", f"{prefix}{name}_v")):
        if key in state_dict:
            state_dict[f"{prefix}parametrizations.{name}.original{k}"] = state_dict.pop(key)


def weight_norm(module: _Module, name: str = "weight", dim: int | None = 0) -> _Module:
    """Learn a weight as a length and a direction, one each along `dim`.

    The checkpoints of the older `nn.utils.weight_norm` load too.
    """
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(functools.partial(_rename_older_keys, name))
    return module


class _SpectralNorm(Module):
    def __init__(
        self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        super().__init__()
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        if weight.ndim > 1:
            matrix = as_matrix(weight, dim)
            for name, size in zip(("_u", "_v"), matrix.shape, strict=True):
                self.register_buffer(name, self._unit(matrix.new_empty(size).normal_()))
            self._iterate(matrix, 15)

    def _unit(self, vector: Tensor) -> Tensor:
        return vector / vector.abs().norm().clamp(min=self.eps)

    @no_grad()
    def _iterate(self, matrix: Tensor, count: int) -> None:
        for _ in range(count):
            self._u.copy_(self._unit(matrix @ self._v))
            self._v.copy_(self._unit(self._u.conj() @ matrix).conj())

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return self._unit(weight)
        matrix = as_matrix(weight, self.dim)
        self._iterate(matrix, self.n_power_iterations if self.training else 0)
        # On copies, as a GAN runs forward again, which moves the two, before it runs backward.
        return weight / (self._u.clone().conj() @ (matrix @ self._v.clone()))

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: _Module,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _Module:
    """Divide a weight by its largest singular value, which power iteration tracks in training."""
    weight = _tensor_of("spectral_norm", module, name)
    outputs_axis = spectral_axis(module, n_power_iterations, dim)
    return register_parametrization(
        module, name, _SpectralNorm(weight, n_power_iterations, outputs_axis, eps)
    )


def _identity_for(matrix: Tensor) -> Tensor:
    return eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def _by_reflections(x: Tensor) -> Tensor:
    """The reflections' vectors lie below the diagonal, and the columns' signs on it."""
    vectors = x.tril(-1)
    product = linalg.householder_product(vectors, 2 / (1 + vectors.square().sum(-2)))
    return product * x.diagonal(0, -2, -1).detach().sign().unsqueeze(-2)


def _by_rotation(x: Tensor, orthogonal_map: str) -> Tensor:
    """Both maps take a skew-symmetric matrix to an orthogonal one."""
    rows, columns = x.shape[-2:]
    lower = F.pad(x.tril(), (0, rows - columns))
    skew, identity = lower - lower.mH, _identity_for(lower)
    if orthogonal_map == "cayley":
        return linalg.solve(identity - skew / 2, identity + skew / 2)[..., :columns]
    return skew.matrix_exp()[..., :columns]


def _completed(q: Tensor) -> Tensor:
    """A square orthogonal matrix, whose first columns are those of `q` made orthonormal."""
    *batch, rows, columns = q.shape
    tolerance = 10 * rows * finfo(q.dtype).eps
    if rows == columns and (q.mH @ q).allclose(_identity_for(q), atol=tolerance):
        return q.clone()
    more = randn(*batch, rows, rows - columns, dtype=q.dtype, device=q.device)
    q, r = linalg.qr(cat([q, more], -1))
    signs = r.diagonal(0, -2, -1).sgn()
    return q * signs.where(signs != 0, 1).unsqueeze(-2)


class _Orthogonal(Module):
    def __init__(
        self, weight: Tensor, orthogonal_map: str, *, use_trivialization: bool = True
    ) -> None:
        super().__init__()
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    def _turned(self, matrix: Tensor) -> Tensor:
        """A wide weight is worked on as its transpose."""
        return matrix.mT if self.shape[-2] < self.shape[-1] else matrix

    def forward(self, X: Tensor) -> Tensor:
        x, way = self._turned(X), self.orthogonal_map
        q = _by_reflections(x) if way == "householder" else _by_rotation(x, way)
        return self._turned(self.base @ q if hasattr(self, "base") else q)

    @no_grad()
    def right_inverse(self, Q: Tensor) -> Tensor:
        if Q.shape != self.shape:
            raise ValueError(
                f"orthogonal: expected shape {list(self.shape)}, but got {list(Q.shape)}"
            )
        if hasattr(self, "base"):
            self.base, start = _completed(self._turned(Q)), zeros_like(Q)
            start.diagonal(0, -2, -1).fill_(-1)  # which each map takes to the identity
            return start
        if self.orthogonal_map != "householder":
            raise NotImplementedError(
                f"orthogonal: assigning with {self.orthogonal_map} needs use_trivialization=True"
            )
        vectors, factors = self._turned(Q).geqrf()
        # A factor of 0 stands for no reflection, where `forward` does reflect the column.
        signs = vectors.diagonal(0, -2, -1)
        signs.copy_(signs.sign().where(factors != 0, -signs.sign()))
        return self._turned(vectors)


def orthogonal(
    module: _Module,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> _Module:
    """Keep the rows or the columns of a weight, or of each matrix in it, orthonormal.

    The map is `"matrix_exp"`, the default for square or complex weights, `"cayley"`, or
    `"householder"`. With `use_trivialization`, it turns a stored square matrix, `base`.
    """
    weight = _tensor_of("orthogonal", module, name)
    if weight.ndim < 2:
        raise ValueError(f"orthogonal: needs one or more matrices, but got {list(weight.shape)}")
    maps = ["matrix_exp", "cayley"] + ["householder"] * (not weight.is_complex())
    if orthogonal_map is None:
        is_square = weight.shape[-2] == weight.shape[-1]
        orthogonal_map = "matrix_exp" if is_square or weight.is_complex() else "householder"
    if orthogonal_map not in maps:
        raise ValueError(
            f"orthogonal: the map for {weight.dtype} is one of {maps}, not {orthogonal_map!r}"
        )
    parametrization = _Orthogonal(weight, orthogonal_map, use_trivialization=use_trivialization)
    return register_parametrization(module, name, parametrization, unsafe=True)
