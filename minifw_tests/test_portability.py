"""minifw without the parts of Python that Windows lacks."""

from minifw_tests.processes import output_of, script

# Each new Python process runs this first. The standard library has by then made its own choices.
LIKE_WINDOWS = """
import multiprocessing.heap, multiprocessing.popen_spawn_posix, numpy, os, signal, sys, tqdm
import multiprocessing.connection, multiprocessing.resource_sharer
import concurrent.futures.thread, logging, random, subprocess, uuid
for name in "fork lockf register_at_fork sched_getaffinity sched_yield".split():
    vars(os).pop(name, None)
for name in "SIGUSR2 pthread_kill".split():
    vars(signal).pop(name, None)
sys.modules["resource"], sys.platform = None, "win32"
"""

PROGRAM = """
import multiprocessing, sys
import minifw as fw

if __name__ == "__main__":
    data = fw.utils.data.TensorDataset(fw.arange(8.0))
    loader = fw.utils.data.DataLoader(data, 2, num_workers=1, multiprocessing_context="spawn")
    weight = fw.ones(2, requires_grad=True)
    for (batch,) in loader:
        (batch @ weight).backward()
    print(weight.grad.tolist())
    for refused in weight.share_memory_, lambda: fw.multiprocessing.spawn(print):
        try:
            refused()
        except (OSError, RuntimeError) as error:
            print("on Windows" in str(error))
"""


def test_training_with_a_worker_needs_nothing_of_posix(tmp_path):
    script(tmp_path, LIKE_WINDOWS, "like_windows.py")
    path = script(tmp_path, f"import like_windows\n{PROGRAM}")
    assert output_of(path).split("\n") == ["[12.0, 16.0]", "True", "True", ""]
