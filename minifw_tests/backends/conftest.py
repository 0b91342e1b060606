import pytest

from minifw.backends import native

BUILDS = dict(native._builds()) if native.is_available() else {}


@pytest.fixture(params=BUILDS or ["none"], scope="module")
def build(request):
    """Runs a test on each build of the extension that this processor runs, with three threads."""
    if not BUILDS:
        pytest.skip("the native kernels are not built, or are turned off")
    extension = BUILDS[request.param]
    extension.set_thread_count(3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "kernels", native.kernels_of(extension))
        yield extension
    extension.set_thread_count(native.get_num_threads())
