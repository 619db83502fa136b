"""The figures of torch's CUDA allocator, in the shapes that torch/csrc/cuda/Module.cpp gives them."""

import sys
from types import ModuleType, SimpleNamespace

import pytest

from raydbg.common.memory import tables
from raydbg.worker_hook.integrations.torch import allocator_adapter

GB = 10**9


def stat(current, peak=0):
    figures = {"current": current, "peak": peak, "allocated": 99 * GB, "freed": 99 * GB - current}
    return {"all": figures, "small_pool": dict.fromkeys(figures, 0), "large_pool": figures}


@pytest.fixture
def cuda(monkeypatch):
    """A torch with four GPUs, of which the job uses the third."""
    stats = {
        "allocated_bytes": stat(30 * GB, 61 * GB),
        "reserved_bytes": stat(70 * GB, 72 * GB),
        "inactive_split_bytes": stat(9 * GB),
        "num_alloc_retries": 2,
        "num_ooms": 0,
    }
    core, cuda = ModuleType("torch._C"), ModuleType("torch.cuda")
    core._cuda_getDeviceCount = lambda: 4
    core._cuda_hasPrimaryContext = lambda index: index == 2
    core._cuda_memoryStats = {2: stats}.__getitem__
    cuda._get_device_properties = {2: SimpleNamespace(total_memory=80 * GB)}.__getitem__
    cuda._initialized = True
    for module in (core, cuda):
        monkeypatch.setitem(sys.modules, module.__name__, module)
    return cuda


def test_only_a_gpu_that_the_job_uses_is_read(cuda):
    assert list(map(tables.describe_device, allocator_adapter.devices())) == [
        "cuda:2: 30.0 GB allocated, 70.0 GB reserved, 61.0 GB at the peak, of 80.0 GB. "
        "9.0 GB is free only in fragments. The allocator has run short 2 times."
    ]


def test_nothing_is_asked_before_the_job_has_started_cuda(cuda):
    cuda._initialized = False
    sys.modules["torch._C"]._cuda_getDeviceCount = pytest.fail
    assert allocator_adapter.devices() == []


@pytest.mark.parametrize(
    ("error", "is_one"),
    [
        (RuntimeError("CUDA error: out of memory"), True),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes"), True),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), False),
        (RuntimeError(), False),
        (ValueError("CUDA out of memory"), False),
    ],
)
def test_which_errors_are_for_lack_of_memory(error, is_one):
    assert allocator_adapter.is_out_of_memory(error) is is_one
