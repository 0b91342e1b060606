"""Tools for testing ops and gradients."""

from minifw.testing.checker import GradcheckError, gradcheck, gradgradcheck

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]
