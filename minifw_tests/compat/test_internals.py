"""The corners of PyTorch that only libraries use."""

from minifw_tests.processes import output_of, script


def test_what_libraries_reach_for_in_the_middle_of_a_run(tmp_path):
    source = """
        import pytest, torch
        from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
        from torch.utils.cpp_extension import load
        from torch.utils.data.datapipes.iter.combinatorics import ShufflerIterDataPipe

        assert torch.cuda.random.get_rng_state is torch.cuda.get_rng_state
        assert not isinstance([], ShufflerIterDataPipe)
        with pytest.raises(NotImplementedError, match="autograd.Function"):
            load("kernel", [])
        with TransformGetItemToIndex(), torch._tensor_str.printoptions(precision=1):
            print(torch.tensor([0.5, 1.5])[torch.tensor(1)])
    """
    assert output_of("-m", "minifw", "run", script(tmp_path, source)) == "tensor(1.5)\n"
