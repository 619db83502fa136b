"""Where the data of numpy's, Arrow's and torch's objects lies. None of that data is read."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from ...common.memory.report import HOST
from ..runtime import job

TENSOR_BYTES = 400  # What torch allocates to describe a tensor and its storage.
_MOST_CHUNKS = 200


class Buffer(NamedTuple):
    address: int  # 0 if it is not known.
    size: int
    place: str = HOST
    owners: int = 1  # How many objects share it.
    is_scattered: bool = False  # Only its first part is at the address.


def is_instance(kind: type, module: str, *names: str) -> bool:
    classes = [job.peek(module, name) for name in names]
    return issubclass(kind, tuple(found for found in classes if issubclass(type(found), type)))


def is_array(kind: type) -> bool:
    return is_instance(kind, "numpy", "ndarray")


def is_tensor(kind: type) -> bool:
    return is_instance(kind, "torch", "Tensor")


def is_arrow(kind: type) -> bool:
    is_arrows_own = str(vars(type)["__module__"].__get__(kind)).startswith("pyarrow")
    return is_arrows_own and is_instance(kind, "pyarrow", "Table", "RecordBatch", "ChunkedArray", "Array", "Buffer")


def is_opaque(kind: type) -> bool:
    """Whether the attributes of this class mean nothing to its users."""
    return is_instance(kind, "pandas", "DataFrame", "Series", "Index")


def array_field(array: Any, name: str) -> Any:
    return getattr(job.peek("numpy", "ndarray"), name).__get__(array)


def array_buffer(array: Any) -> Buffer:
    """The memory that the array's elements span. A broadcast array spans less than `nbytes`."""
    interface = array_field(array, "__array_interface__")
    size = array_field(array, "nbytes")
    if interface["strides"] is not None and size:
        span = sum(abs(step) * (length - 1) for step, length in zip(interface["strides"], interface["shape"]))
        size = min(size, span + array_field(array, "itemsize"))
    return Buffer(interface["data"][0], size)


def array_item(array: Any, position: int) -> object:
    return job.peek("numpy", "ndarray").item(array, position)


def arrow_buffers(value: Any) -> list[Buffer]:
    if is_instance(type(value), "pyarrow", "Buffer"):
        return [Buffer(value.address, value.size)] if value.is_cpu else []
    is_table = is_instance(type(value), "pyarrow", "Table", "RecordBatch")
    if is_table and value.num_columns > _MOST_CHUNKS:
        return _as_one_buffer(value, value.column(0))
    columns = value.columns if is_table else [value]
    if sum(getattr(column, "num_chunks", 1) for column in columns) > _MOST_CHUNKS:
        return _as_one_buffer(value, columns[0])
    arrays = [array for column in columns for array in getattr(column, "chunks", [column])]
    arrays += [array.dictionary for array in arrays if is_instance(type(array), "pyarrow", "DictionaryArray")]
    buffers = [buffer for array in arrays for buffer in array.buffers() if buffer is not None]
    return [Buffer(buffer.address, buffer.size) for buffer in buffers if buffer.is_cpu]


def _as_one_buffer(value: Any, column: Any) -> list[Buffer]:
    """All the chunks, as if they lay at the address of the first. That is enough to tell a mapped file."""
    first = arrow_buffers(column.chunk(0) if getattr(column, "num_chunks", 0) else column)
    return [Buffer(first[-1].address if first else 0, value.get_total_buffer_size(), is_scattered=True)]


def without_torch_function() -> contextlib.AbstractContextManager[object]:
    """Inside this block, neither a tensor's subclass nor a mode hears of what is read."""
    return (job.peek("torch._C", "DisableTorchFunction") or contextlib.nullcontext)()


def tensor_field(tensor: Any, name: str) -> Any:
    return getattr(job.peek("torch", "Tensor").__base__, name).__get__(tensor)


def tensor_buffer(tensor: Any) -> Buffer | None:
    """The tensor's whole storage. None if it has none of its own, as a DTensor, or a sparse or meta tensor."""
    core = job.peek("torch", "_C")
    device = tensor_field(tensor, "device")
    if device.type not in ("cpu", "cuda", "xpu", "mps") or not core._has_storage(tensor):
        return None
    if core._dispatch_keys(tensor).has(core.DispatchKey.Python):
        return None
    try:
        storage = tensor_field(tensor, "untyped_storage")()
        address = storage.data_ptr()
    except RuntimeError:  # As inside `vmap`.
        return None
    owners = core._storage_Use_Count(storage._cdata) - 1  # One is `storage` itself.
    return Buffer(address, storage.nbytes(), HOST if device.type == "cpu" else str(device), owners)
