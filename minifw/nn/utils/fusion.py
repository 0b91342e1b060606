"""Folding a batch norm into the layer before it, for inference."""

from __future__ import annotations

import copy
from typing import Any

from minifw._tensor import Tensor
from minifw.nn.module import Module, _Module
from minifw.nn.parameter import Parameter


def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and the bias of one convolution that does the batch norm's work as well."""
    scale = (bn_rv + bn_eps).rsqrt() * (1 if bn_w is None else bn_w)
    bias = ((0 if conv_b is None else conv_b) - bn_rm) * scale + (0 if bn_b is None else bn_b)
    if transpose:  # [in, out / groups, ...], in which each group has its own rows
        groups = len(scale) // conv_w.shape[1]
        scale = scale.view(groups, -1).repeat_interleave(len(conv_w) // groups, 0)
    weight = conv_w * scale[..., *[None] * (conv_w.ndim - scale.ndim)]
    like = conv_w if conv_b is None else conv_b
    return (
        Parameter(weight.to(conv_w.dtype), conv_w.requires_grad),
        Parameter(bias.to(like.dtype), conv_b is not None and conv_b.requires_grad),
    )


def fuse_linear_bn_weights(
    linear_w: Tensor,
    linear_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
) -> tuple[Parameter, Parameter]:
    """`fuse_conv_bn_weights` for a linear layer."""
    return fuse_conv_bn_weights(linear_w, linear_b, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def fuse_conv_bn_eval(conv: _Module, bn: Module, transpose: bool = False) -> _Module:
    """A copy of the convolution that computes `bn(conv(x))`. Both must be in evaluation mode."""
    if conv.training or bn.training or bn.running_mean is None:
        raise AssertionError(
            "fusing needs evaluation mode, and a batch norm with running statistics"
        )
    fused: Any = copy.deepcopy(conv)
    norm = bn.running_mean, bn.running_var, bn.eps, bn.weight, bn.bias
    fused.weight, fused.bias = fuse_conv_bn_weights(fused.weight, fused.bias, *norm, transpose)
    return fused


def fuse_linear_bn_eval(linear: _Module, bn: Module) -> _Module:
    """`fuse_conv_bn_eval` for a linear layer."""
    return fuse_conv_bn_eval(linear, bn)
