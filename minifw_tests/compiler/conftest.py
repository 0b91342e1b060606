from minifw_tests.backends.conftest import build  # noqa: F401 - a fixture
