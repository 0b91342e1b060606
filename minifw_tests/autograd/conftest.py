"""Fixtures for the tests of the tape."""

import pytest

import minifw


@pytest.fixture
def leaf():
    """Makes a float64 tensor that requires grad."""
    return lambda data: minifw.tensor(data, dtype=minifw.float64, requires_grad=True)
