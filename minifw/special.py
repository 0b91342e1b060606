"""The special functions, under the names that `torch.special` gives them."""

from minifw import (
    digamma,
    erf,
    erfc,
    erfinv,
    exp2,
    expm1,
    lgamma,
    log1p,
    log_softmax,
    logit,
    logsumexp,
    polygamma,
    round,
    sigmoid,
    softmax,
    xlogy,
)

expit, gammaln, psi = sigmoid, lgamma, digamma

__all__ = [
    "digamma", "erf", "erfc", "erfinv", "exp2", "expit", "expm1", "gammaln", "log1p", "log_softmax",
    "logit", "logsumexp", "polygamma", "psi", "round", "softmax", "xlogy",
]  # fmt: skip
