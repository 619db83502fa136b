"""Tells from a thread's stack what it is doing: computing, loading data, reading or writing, or waiting."""

from __future__ import annotations

import enum
import re
from collections.abc import Sequence

from . import known_waits, stack_parts
from .known_waits import Kind
from .stack_parts import AnyFrame


class Activity(enum.IntEnum):
    COMPUTE = enum.auto()  # Or anything else that the stack does not show to be one of the following.
    BACKWARD = enum.auto()  # It computes there, or waits for DDP's collectives, which are called from C++.
    GPU_WAIT = enum.auto()
    COLLECTIVE = enum.auto()
    POINT_TO_POINT = enum.auto()  # A send or a recv, as between the stages of a pipeline.
    IO = enum.auto()
    SLEEP = enum.auto()
    WAIT = enum.auto()  # For a thread, a process, a queue or the like.
    RAY_WAIT = enum.auto()
    IDLE = enum.auto()  # A worker or a server with nothing to do.


WAITS_FOR_A_GPU = re.compile(r"\.(item|cpu|tolist|numpy|synchronize)\(")
_BY_KIND = {
    Kind.IDLE: Activity.IDLE,
    Kind.SERVER: Activity.IDLE,
    Kind.NETWORK: Activity.IO,
    Kind.RAY: Activity.RAY_WAIT,
}
# Libraries that call a collective from C, with no frame of torch's `distributed_c10d`. Each is a path and a function.
_COLLECTIVES = re.compile(
    r"torch/nn/parallel/distributed\.py (_distributed_broadcast_coalesced|_sync_module_buffers)$"
    r"|torch/distributed/utils\.py _sync_params_and_buffers$"
    r"|torch/distributed/fsdp/\S+ wait_for_unshard$"
    r"|/ray/util/collective/|/horovod/\S+/mpi_ops\.py "
)
_POINT_TO_POINT = re.compile(r"torch/distributed/(pipelining/\S+ _wait_batch_p2p$|\S+ (batch_)?i?(send|recv))")
_IO_LIBRARIES = re.compile(
    r"/(torch/serialization\.py|torch/distributed/checkpoint/|torch/utils/tensorboard/|numpy/lib/_?(npyio|format)"
    r"|pandas/io/(?!formats)|pyarrow/(parquet|dataset|feather)"
    r"|(safetensors|h5py|zarr|fsspec|botocore|requests|urllib3?|httpx|http|logging|zipfile)/"
    r"|python3[.\d]+t?/(shutil|socket|ssl|tarfile|zipfile|gzip|csv|glob|genericpath)\.py)|<frozen genericpath>"
)
_IO_FUNCTIONS = ("open", "read_text", "read_bytes", "write_text", "write_bytes")
_LOADERS = re.compile(
    r"/(torch/utils/data/dataloader\.py|ray/data/(iterator\.py|_internal/block_batching/)|datasets/iterable_dataset\.py"
    r"|(torchdata|webdataset|litdata|grain|nvidia/dali|tensorflow/python/data)/)"
)
_LOADS_A_BATCH = re.compile(r"(get|next|load|fetch)_batch")
# Where the user's own line calls C code, only its source can say what that is.
_BY_SOURCE = (
    (re.compile(r"\bsleep\("), Activity.SLEEP),
    (re.compile(r"(?i)\bcomm\.(all|barrier|bcast|reduce|gather|scatter)"), Activity.COLLECTIVE),
    (
        re.compile(
            r"\b(open|print)\(|\.(read|readlines?|readinto|write|writelines|flush|recv|sendall|tofile|fromfile)\("
            r"|\bos\.(fsync|fdatasync|listdir|scandir|stat|rename|replace|remove|p?read|p?write)\("
            r"|\bpickle\.(dump|load)\("
        ),
        Activity.IO,
    ),
)


def of_stack(
    frames: Sequence[AnyFrame], source: str = "", *, uses_gpu: bool = False, is_rank: bool = False
) -> Activity:
    """`source` is the innermost line, if that is the user's."""
    tail = stack_parts.beneath_users(stack_parts.since_fork(frames))
    if not tail:
        return _of_line(source, uses_gpu=uses_gpu, is_rank=is_rank)
    wait = known_waits.find(tail)
    calls = [f"{frame.file} {frame.function}" for frame in tail]
    if any(map(_POINT_TO_POINT.search, calls)):
        return Activity.POINT_TO_POINT
    if any(map(_COLLECTIVES.search, calls)) or (wait is not None and wait.kind is Kind.COLLECTIVE):
        return Activity.COLLECTIVE
    if wait is not None and wait.kind is Kind.DEVICE:
        return Activity.BACKWARD if "autograd" in wait.file else Activity.GPU_WAIT
    if wait is not None and wait.kind is Kind.RAY and is_rank and any("/ray/train/" in call for call in calls):
        return Activity.COLLECTIVE  # `ray.train.report` is a barrier.
    if wait is not None and wait.kind in _BY_KIND:
        return _BY_KIND[wait.kind]
    if any(map(_IO_LIBRARIES.search, calls)) or tail[-1].function in _IO_FUNCTIONS:
        return Activity.IO
    return Activity.COMPUTE if wait is None else Activity.WAIT


def _of_line(source: str, *, uses_gpu: bool, is_rank: bool) -> Activity:
    if uses_gpu and WAITS_FOR_A_GPU.search(source):
        return Activity.GPU_WAIT
    if is_rank and ".wait()" in source:  # On the handle of an asynchronous collective.
        return Activity.COLLECTIVE
    return next((activity for pattern, activity in _BY_SOURCE if pattern.search(source)), Activity.COMPUTE)


def is_loading(frames: Sequence[AnyFrame]) -> bool:
    """Whether the thread gets its next batch, be it by waiting for workers or by making the batch itself."""
    return any(
        _LOADERS.search(frame.file) if frame.library else _LOADS_A_BATCH.fullmatch(frame.function)
        for frame in stack_parts.since_fork(frames)
    )
