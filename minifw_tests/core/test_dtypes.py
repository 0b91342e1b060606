"""`finfo` and `iinfo`."""

import pytest

import minifw as fw
from minifw_tests.comparing import DTYPES, FLOATS, assert_agree


@pytest.mark.parametrize("name", DTYPES[:-1])
def test_limits_are_pytorchs(torch, name):
    fields = ["bits", "min", "max", "dtype"]
    fields += ["eps", "tiny", "smallest_normal", "resolution"] if name in FLOATS else []

    def program(fw):
        limits = (fw.finfo if name in FLOATS else fw.iinfo)(getattr(fw, name))
        return {field: getattr(limits, field) for field in fields}

    assert_agree(torch, program)


def test_finfo_follows_the_default_dtype():
    assert fw.finfo() == fw.finfo(fw.float32) != fw.finfo(float)


@pytest.mark.parametrize(("limits", "dtype"), [(fw.finfo, fw.int32), (fw.iinfo, fw.bool)])
def test_the_wrong_kind_of_dtype_is_refused(limits, dtype):
    with pytest.raises(TypeError, match=str(dtype)):
        limits(dtype)
