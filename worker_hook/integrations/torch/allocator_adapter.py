"""Reads the figures of torch's CUDA allocator. They are kept on the host, so nothing here reaches a GPU."""

from __future__ import annotations

from ....common.memory.report import Device
from ...runtime import job

_OUT_OF_MEMORY = ("CUDA out of memory", "CUDA error: out of memory", "HIP out of memory", "can't allocate memory")


def is_in_use() -> bool:
    return job.peek("torch.cuda", "_initialized") is True


def devices() -> list[Device]:
    """The GPUs that the job uses. This keeps the GIL while it waits for the allocator's lock."""
    if not is_in_use():
        return []
    found = []
    for index in range(job.peek("torch._C", "_cuda_getDeviceCount")()):
        if not job.peek("torch._C", "_cuda_hasPrimaryContext")(index):
            continue
        try:
            stats = job.peek("torch._C", "_cuda_memoryStats")(index)
        except RuntimeError:  # An allocator that the job has plugged in keeps none.
            continue
        allocated = stats["allocated_bytes"]["all"]
        device = Device(
            f"cuda:{index}",
            allocated=allocated["current"],
            reserved=stats["reserved_bytes"]["all"]["current"],
            peak=allocated["peak"],
            fragmented=stats["inactive_split_bytes"]["all"]["current"],
            total=job.peek("torch.cuda", "_get_device_properties")(index).total_memory,
            retries=stats["num_alloc_retries"],
        )
        found.append(device)
    return found


def is_out_of_memory(error: BaseException) -> bool:
    if issubclass(type(error), job.peek("torch.cuda", "OutOfMemoryError") or ()):
        return True
    texts = [text for text in vars(BaseException)["args"].__get__(error)[:1] if type(text) is str]
    return issubclass(type(error), RuntimeError) and any(sign in text for text in texts for sign in _OUT_OF_MEMORY)
