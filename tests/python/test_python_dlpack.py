"""bf16 over DLPack, which NumPy lacks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon

VALUES = np.float32([[1.5, -(2.0**100), np.inf], [0, 2.0**-100, np.nan]])


class Unversioned:
    """A producer from before DLPack 1.0."""

    def __init__(self, source):
        self.source, self.__dlpack_device__ = source, source.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.source.__dlpack__(stream=stream)


def test_bf16_keeps_its_type_but_numpy_gets_float32():
    x = tenon.array(VALUES, "bf16")
    for copy in (tenon.from_dlpack(x), tenon.from_dlpack(Unversioned(x))):
        assert copy.dtype == "bf16"
        assert_array_equal(copy.numpy(), VALUES)
    assert_array_equal(np.from_dlpack(x), VALUES, strict=True)
    assert_array_equal(tenon.from_dlpack(np.uint16([16320])).numpy(), [16320])


@pytest.mark.parametrize("part", [np.s_[:], np.s_[:, ::2], np.s_[0, 0], np.s_[:0]])
def test_bf16_goes_to_pytorch_and_back(part):
    torch = pytest.importorskip("torch")
    theirs = torch.tensor(VALUES).bfloat16()[part]
    ours = tenon.from_dlpack(theirs)
    assert ours.dtype == "bf16"
    assert_array_equal(ours.numpy(), VALUES[part], strict=True)
    torch.testing.assert_close(torch.from_dlpack(ours), theirs, rtol=0, atol=0, equal_nan=True)
