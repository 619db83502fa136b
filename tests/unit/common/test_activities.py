"""What a stack says that its thread is doing."""

import pytest

from raydbg.common import activities
from raydbg.common.activities import Activity
from raydbg.protocol.stacks import Frame

PYTHON = "/usr/lib/python3.11"


def stack(*calls):
    """Each call is a file and a function. Only train.py is the user's."""
    pairs = [call.split() for call in ("train.py main", *calls)]
    return [Frame(f"/{file}", 1, function, library=file != "train.py") for file, function in pairs]


@pytest.mark.parametrize(
    ("calls", "activity"),
    [
        (["torch/nn/functional.py relu"], Activity.COMPUTE),
        (["torch/_tensor.py backward", "torch/autograd/graph.py _engine_run_backward"], Activity.BACKWARD),
        (["torch/autograd/graph.py _engine_run_backward", "train.py hook"], Activity.COMPUTE),
        (["torch/cuda/__init__.py synchronize"], Activity.GPU_WAIT),
        (
            ["accelerate/utils/operations.py gather", "torch/distributed/distributed_c10d.py all_gather"],
            Activity.COLLECTIVE,
        ),
        (["torch/nn/parallel/distributed.py _distributed_broadcast_coalesced"], Activity.COLLECTIVE),
        (
            ["torch/distributed/checkpoint/utils.py gather", "torch/distributed/distributed_c10d.py gather"],
            Activity.COLLECTIVE,
        ),
        (["ray/train/v2/api/train_fn_utils.py report", "ray/_private/worker.py get"], Activity.COLLECTIVE),
        (["torch/distributed/distributed_c10d.py recv"], Activity.POINT_TO_POINT),
        (["torch/distributed/pipelining/schedules.py _wait_batch_p2p"], Activity.POINT_TO_POINT),
        (["torch/serialization.py save"], Activity.IO),
        (["requests/api.py get", f"{PYTHON}/socket.py readinto"], Activity.IO),
        (["ray/_private/worker.py get"], Activity.RAY_WAIT),
        (["ray/data/_internal/util.py make_async_gen", f"{PYTHON}/queue.py get"], Activity.RAY_WAIT),
        ([f"{PYTHON}/queue.py get", f"{PYTHON}/threading.py wait"], Activity.WAIT),
        (["torch/utils/data/_utils/worker.py _worker_loop", "multiprocessing/queues.py get"], Activity.IDLE),
    ],
)
def test_by_a_librarys_frames(calls, activity):
    assert activities.of_stack(stack(*calls), is_rank=True) is activity


@pytest.mark.parametrize(
    ("source", "uses_gpu", "activity"),
    [
        ("total += loss.item()", True, Activity.GPU_WAIT),
        ("total += loss.item()", False, Activity.COMPUTE),
        ("handle.wait()", False, Activity.COLLECTIVE),
        ("time.sleep(1)", False, Activity.SLEEP),
        ("os.fsync(file.fileno())", False, Activity.IO),
        ("x = reopen(spread(y))", False, Activity.COMPUTE),
    ],
)
def test_by_the_users_line(source, uses_gpu, activity):
    assert activities.of_stack(stack(), source, uses_gpu=uses_gpu, is_rank=True) is activity


def test_a_forked_worker_does_not_load_because_its_parent_did():
    in_parent = ["torch/utils/data/dataloader.py __iter__"]
    in_child = [*in_parent, "multiprocessing/process.py _bootstrap", "train.py decode"]
    assert [activities.is_loading(stack(*calls)) for calls in (in_parent, in_child)] == [True, False]
