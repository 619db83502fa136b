"""Reads numpy's arrays and torch's tensors for a snapshot or a comparison, past the code of any subclass.

Reading memory that has been freed would kill the job, and a device that hangs would hold it. So each is checked first.
"""

from __future__ import annotations

import contextlib
import ctypes
import time
from collections.abc import Iterator
from typing import Any

from ...protocol import statistics
from ...protocol.snapshots import ELEMENTS
from ..support import job

_READABLE_DEVICES = ("cpu", "cuda", "mps", "xpu")  # On a lazy one, such as XLA's, a read would compile and run.
_DEVICE_SECONDS = 2.0
_STORED_AS = {
    "bool": "|b1",
    "int8": "|i1",
    "uint8": "|u1",
    "int16": "<i2",
    "int32": "<i4",
    "int64": "<i8",
    "uint16": "<u2",
    "uint32": "<u4",
    "uint64": "<u8",
    "float16": "<f2",
    "float64": "<f8",
    "complex64": "<c8",
    "complex128": "<c16",
}


class Unreadable(Exception):
    """Its text says why, to the user."""


class NumpyArray:
    def __init__(self, value: Any) -> None:
        self.library = job.load("numpy")
        self.array = self.library.ndarray.view(value, self.library.ndarray)
        self.shape, self.dtype, self.device = self.array.shape, str(self.array.dtype), "cpu"
        self.stored_as = self.array.dtype.str.replace(">", "<")
        self.has_numbers = self.stored_as in ELEMENTS
        self.attributes: dict[str, Any] = {}
        self.is_of_a_file = False

    def check(self, busy_devices: dict[str, bool]) -> None:
        owner = self.array
        try:
            while issubclass(type(owner), (self.library.ndarray, memoryview)):
                owner = owner.obj if type(owner) is memoryview else self.library.ndarray.base.__get__(owner)
            if type(owner) is job.peek("mmap", "mmap"):
                length = len(owner)
                with contextlib.suppress(OSError):  # No file is behind it.
                    self.is_of_a_file = bool(owner.size())
                    if owner.size() < length:
                        raise Unreadable("its file has shrunk")
        except ValueError:
            raise Unreadable("its memory had been closed") from None

    def reading(self) -> contextlib.AbstractContextManager[Any]:
        return self.library.errstate(all="ignore")  # type: ignore[no-any-return]

    def real_slabs(self) -> Iterator[Any]:
        return (abs(each) if "c" in self.stored_as else each for each in statistics.slabs(self.array))

    def bytes_of(self, slab: Any) -> bytes:
        return bytes(slab.astype(self.stored_as, copy=False).tobytes())


class TorchTensor:
    is_of_a_file = False

    def __init__(self, value: Any) -> None:
        torch = self.library = job.load("torch")
        self._value = value
        with self.reading():
            read = self._read
            self.dtype, self.device = str(read("dtype")), str(read("device"))
            self.shape = tuple(map(int, read("shape"))) if self._has_a_plain_shape() else None
            self.attributes = {"requires_grad": read("requires_grad")}
            if self.attributes["requires_grad"] and (read("is_leaf") or read("retains_grad")):
                self.attributes["grad"] = read("grad")
        name = self.dtype.removeprefix("torch.")
        self.stored_as = _STORED_AS.get(name, "<f4" if "float" in name and "_x2" not in name else "")
        self.is_wrapper = torch._C._dispatch_keys(value).has(torch._C.DispatchKey.Python)
        self.array: Any = None

    def _read(self, name: str) -> Any:
        return getattr(self.library.Tensor, name).__get__(self._value)

    def _has_a_plain_shape(self) -> bool:
        return not self._read("is_nested") and all(type(each) is int for each in self._read("shape"))

    def check(self, busy_devices: dict[str, bool]) -> None:
        torch, kind = self.library, self.device.partition(":")[0]
        if self.is_wrapper:  # An operation on a DTensor may be a collective.
            raise Unreadable("reading it would run its class's code; its attributes may hold the data")
        if kind not in _READABLE_DEVICES:
            raise Unreadable(f"it is on the {kind} device")
        if not self.stored_as or self._read("layout") is not torch.strided:
            raise Unreadable("it is sparse, or of a packed type")
        if self.device not in busy_devices:
            busy_devices[self.device] = kind in ("cuda", "xpu") and self._stays_busy(getattr(torch, kind))
        if busy_devices[self.device]:
            raise Unreadable(f"{self.device} was busy for {_DEVICE_SECONDS:g}s, as in a collective that hangs")
        array = torch.Tensor.detach(self._value)
        last = array.storage_offset() + sum((size - 1) * step for size, step in zip(array.shape, array.stride()))
        if array.numel() and (not array.data_ptr() or array.untyped_storage().nbytes() <= last * array.element_size()):
            raise Unreadable("its storage had been freed, as FSDP does between uses")
        self.array = array

    def _stays_busy(self, back_end: Any) -> bool:
        """Whether what it has been given so far is still not done. One that trains is never idle."""
        so_far, deadline = back_end.current_stream(self.device).record_event(), time.monotonic() + _DEVICE_SECONDS
        while not so_far.query():
            if time.monotonic() > deadline:
                return True
            time.sleep(0.01)
        return False

    def reading(self) -> contextlib.AbstractContextManager[Any]:
        return self.library._C.DisableTorchFunction()  # type: ignore[no-any-return]

    def real_slabs(self) -> Iterator[Any]:
        """torch has no `min` for its rarer types."""
        for slab in statistics.slabs(self.array):
            if "c" in self.stored_as:
                yield slab.abs()
            elif self.stored_as in ("<u2", "<u4", "<u8"):
                yield slab.double()
            else:
                yield slab.float() if self.stored_as in ("<f2", "<f4") else slab

    def bytes_of(self, slab: Any) -> bytes:
        """The job may have no numpy."""
        slab = slab.cpu().resolve_conj().resolve_neg()
        slab = (slab.float() if self.stored_as == "<f4" else slab).contiguous()
        return ctypes.string_at(slab.data_ptr(), slab.numel() * slab.element_size())


def array_of(value: Any) -> NumpyArray | TorchTensor | None:
    if issubclass(type(value), job.peek("torch", "Tensor") or ()):
        return TorchTensor(value)
    return NumpyArray(value) if issubclass(type(value), job.peek("numpy", "ndarray") or ()) else None
