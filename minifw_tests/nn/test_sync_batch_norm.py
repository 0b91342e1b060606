"""SyncBatchNorm outside a job. `distributed/training_checks.py` has it in one."""

from minifw_tests.comparing import assert_agree


def test_a_converted_model_keeps_its_tensors_and_is_plain_batch_norm(torch):
    def program(fw):
        model = fw.nn.Sequential(fw.nn.BatchNorm2d(3), fw.nn.BatchNorm2d(3, bias=False).eval())
        weight = model[0].weight
        model = fw.nn.SyncBatchNorm.convert_sync_batchnorm(model)
        assert model[0].weight is weight
        return repr(model), model(fw.rand(2, 3, 2, 2)), model.state_dict()

    assert_agree(torch, program, 1e-5)
