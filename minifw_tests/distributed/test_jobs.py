"""Real jobs of two and three ranks. Starting one is slow, so each runs a whole module of checks."""

import pytest

from minifw_tests.distributed import collective_checks, gpu_checks, training_checks
from minifw_tests.distributed.jobs import needs_mpi, outcomes

pytestmark = needs_mpi


def assert_all_pass(module, ranks, *arguments):
    passes, errors = outcomes(module, ranks, *arguments)
    assert passes == dict.fromkeys(passes, ranks), errors
    assert not errors


@pytest.mark.parametrize("ranks", [2, 3])
def test_collectives(ranks):
    assert_all_pass(collective_checks, ranks)


@pytest.mark.parametrize("ranks", [2, 3])
def test_training_equals_that_of_one_process(ranks):
    assert_all_pass(training_checks, ranks)


@pytest.mark.cuda
@pytest.mark.parametrize("way", ["nccl", "host"])
def test_tensors_on_gpus(way, pytestconfig):
    simulated = pytestconfig.getoption("cuda")
    arguments = [pytestconfig.cache.mkdir("cuda-on-host"), way] if simulated else []
    assert_all_pass(gpu_checks, 2, *arguments)
