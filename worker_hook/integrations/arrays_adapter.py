"""Reads numpy's arrays and torch's tensors for a snapshot, `info` or a comparison, past the code of any subclass.

Reading memory that has gone would kill the job. So the host's memory is copied by the kernel, a slab at a time, and
only the copies are given to numpy or torch. A device is checked first.
"""

from __future__ import annotations

import contextlib
import ctypes
import weakref

from ..runtime import job, memory
from ..runtime.memory import Unreadable as Unreadable
from .torch import cuda_adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from ..runtime.pages import Pages

SLAB = 1 << 20  # Elements.
_READABLE_DEVICES = ("cpu", "cuda", "mps", "xpu")  # On a lazy one, such as XLA's, a read would compile and run.
_DEVICE_SECONDS = 2.0
_FREED = "its storage had been freed, as FSDP does between uses"
_DROPPED = "the job let go of it while it was being read"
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
    "float32": "<f4",
    "float64": "<f8",
    "complex64": "<c8",
    "complex128": "<c16",
}


class NumpyArray:
    def __init__(self, value: Any) -> None:
        self.library = job.load("numpy")
        self.array = self.library.ndarray.view(value, self.library.ndarray)  # None after `let_go`.
        self._dtype = self.array.dtype
        self.shape, self.dtype, self.device = self.array.shape, str(self._dtype), "cpu"
        self.stored_as = self._dtype.str.replace(">", "<")
        self.has_numbers = self.stored_as in _STORED_AS.values()
        self.attributes: dict[str, Any] = {}
        self.facts: dict[str, Any] = {"strides": list(self.array.strides)}  # What a reader needs to rebuild it.
        self.pages: Pages | None = None  # With these, no page is brought in.
        self.layout = memory.Layout(self._address_of(self.array), self.shape, self.array.strides, self._dtype.itemsize)
        root = self.array  # The array of which the others are views.
        while issubclass(type(lender := self.library.ndarray.base.__get__(root)), self.library.ndarray):
            root = lender
        self._is_borrowed = type(lender) in (memoryview, bytearray, job.peek("mmap", "mmap"))
        self.is_resizable = lender is None
        self._root: Callable[[], Any] = lambda: root
        self._root_place = self._place_of(root)
        self.length = self.shape[0] if self.shape else 0

    @property
    def _is_of_a_file(self) -> bool:
        with contextlib.suppress(OSError, ValueError, Unreadable):  # No file is behind it, or it has been closed.
            return bool((mapping := self._mapping()) is not None and mapping.size())
        return False

    def let_go(self) -> bool:
        """From now on, hold no buffer that the job may want to close. True if it was such a one."""
        self.array, self.attributes = None, {}
        if self._is_borrowed:
            self._root = weakref.ref(self._root())
        return self._is_borrowed

    def check(self, busy_devices: dict[str, bool]) -> None:
        """Raise Unreadable if the array cannot be read."""
        self._check_unmoved()
        if self._is_of_a_file and (mapping := self._mapping()).size() < len(mapping):
            raise Unreadable("its file has shrunk")
        if self.pages is None:
            self.layout.check_ends()

    def reading(self) -> contextlib.AbstractContextManager[Any]:
        return self.library.errstate(all="ignore")  # type: ignore[no-any-return]

    def slabs(self, most: int = SLAB, *, on_host: bool = True) -> Iterator[Any]:
        """Copies of its elements in order, as flat arrays. Raises Unreadable."""
        for piece in self.layout.pieces(most):
            yield self._copy_of(piece).reshape(-1)

    def items(self, start: int, most: int, most_bytes: int) -> list[Any]:
        """Items of an array with no numbers. Pointers to objects cannot be copied, but are in numpy's own memory."""
        part = self.array[start : start + min(most, most_bytes // max(self._dtype.itemsize, 1))]
        if part.ndim > 1:
            return list(part)
        if part.size and not self._dtype.hasobject:
            part = self._copy_of(NumpyArray(part).layout)
        return list(part) if self._dtype.kind in "mM" else list(part.tolist())

    def real(self, slab: Any) -> Any:
        return abs(slab) if "c" in self.stored_as else slab

    def bytes_of(self, slab: Any) -> bytes:
        return bytes(slab.astype(self.stored_as, copy=False).tobytes())

    def _copy_of(self, piece: memory.Layout) -> Any:
        self._check_unmoved()
        data, copied = piece.copy(self.pages.copy_runs if self.pages else memory.copy_runs)
        self._check_unmoved()
        return self.library.ndarray(copied.shape, self._dtype, data, copied.address, copied.strides)

    def _check_unmoved(self) -> None:
        """Raise Unreadable if the memory has moved or closed, since its address may be another value's by now."""
        if (mapping := self._mapping()) is not None and mapping.closed:
            raise Unreadable("its memory had been closed")
        if self._place_of(self._root()) != self._root_place:
            raise Unreadable(_DROPPED)

    def _mapping(self) -> Any:
        if (root := self._root()) is None:
            raise Unreadable(_DROPPED)
        lender = self.library.ndarray.base.__get__(root)
        try:
            lender = lender.obj if type(lender) is memoryview else lender
        except ValueError:
            raise Unreadable("its memory had been closed") from None
        return lender if type(lender) is job.peek("mmap", "mmap") else None

    def _place_of(self, array: Any) -> tuple[int, int] | None:
        return None if array is None else (self._address_of(array), self.library.ndarray.nbytes.__get__(array))

    def _address_of(self, array: Any) -> int:
        return int(self.library.ndarray.__array_interface__.__get__(array)["data"][0])


class TorchTensor:
    def __init__(self, value: Any) -> None:
        torch = self.library = job.load("torch")
        self._value: Callable[[], Any] = lambda: value
        self.pages: Pages | None = None  # With these, no page is brought in.
        with self.reading():
            read = self._read
            self._dtype = read("dtype")
            self.dtype, self.device = str(self._dtype), str(read("device"))
            self.shape = tuple(map(int, read("shape"))) if self._has_a_plain_shape() else None
            self._is_strided = read("layout") is torch.strided
            self.facts: dict[str, Any] = {"requires_grad": read("requires_grad")}  # What a reader needs to rebuild it.
            if self._is_strided and self.shape is not None:
                self.facts["strides"] = list(self._call("stride"))
            with contextlib.suppress(RuntimeError):  # As for a view that was made under `no_grad`.
                if not read("is_leaf"):
                    self.facts["grad_fn"] = "NotSaved"
                    self.facts["grad_fn"] = type(read("grad_fn")).__name__
            may_have_grad = read("is_leaf") or read("retains_grad")
            self.attributes: dict[str, Any] = {"grad": read("grad") if may_have_grad else None}
        name = self.dtype.removeprefix("torch.")
        self.stored_as = _STORED_AS.get(name, "<f4" if "float" in name and "_x2" not in name else "")
        self.is_wrapper = torch._C._dispatch_keys(value).has(torch._C.DispatchKey.Python)

    @property
    def has_plain_memory(self) -> bool:
        is_plain = self._is_strided and bool(self.stored_as) and self.shape is not None and not self.is_wrapper
        return is_plain and self.device.startswith(_READABLE_DEVICES)

    def let_go(self) -> bool:
        """From now on, hold no buffer that the job may want to close. True if it may have been such a one."""
        self.attributes = {}
        if self.device == "cpu" and self.has_plain_memory:
            with contextlib.suppress(RuntimeError), self.reading():  # It has no storage.
                if not self._call("untyped_storage").resizable():
                    self._value = weakref.ref(self._value())
                    return True
        return False

    def check(self, busy_devices: dict[str, bool]) -> None:
        """Raise Unreadable if the tensor cannot be read."""
        kind = self.device.partition(":")[0]
        if self.is_wrapper:  # An operation on a DTensor may be a collective.
            raise Unreadable("reading it would run its class's code; its attributes may hold the data")
        if kind not in _READABLE_DEVICES:
            raise Unreadable(f"it is on the {kind} device")
        if not self.stored_as or not self._is_strided or self.shape is None:
            raise Unreadable("it is sparse, or of a packed type")
        if self.device not in busy_devices:
            busy_devices[self.device] = cuda_adapter.stays_busy(self.device, _DEVICE_SECONDS)
        if busy_devices[self.device]:
            raise Unreadable(f"{self.device} was busy for {_DEVICE_SECONDS:g}s, as in a collective that hangs")
        layout = self._layout()
        if kind == "cpu" and self.pages is None:
            layout.check_ends()

    def reading(self) -> contextlib.AbstractContextManager[Any]:
        return self.library._C.DisableTorchFunction()  # type: ignore[no-any-return]

    def slabs(self, most: int = SLAB, *, on_host: bool = True) -> Iterator[Any]:
        """Its elements in order, as flat tensors. Raises Unreadable.

        Only for a device does `on_host` matter. Without it, they may be views of the job's own tensor.
        """
        layout = self._layout()
        for piece in layout.pieces(most):
            with self.reading(), self.library._C._DisableTorchDispatch():
                slab = self._copy_of(piece) if self.device == "cpu" else self._view_of(piece, layout)
                slab = (slab.cpu() if on_host else slab).resolve_conj().resolve_neg().reshape(-1)
                if self._layout().address != layout.address:
                    raise Unreadable(_DROPPED)
            yield slab

    def real(self, slab: Any) -> Any:
        """The slab in a real type that has `min`, which torch's rarer types lack."""
        if "c" in self.stored_as:
            return slab.abs()
        if self.stored_as in ("<u2", "<u4", "<u8"):
            return slab.double()
        return slab.float() if self.stored_as in ("<f2", "<f4") else slab

    def bytes_of(self, slab: Any) -> bytes:
        """The bytes of a slab: our own copy in the host's memory, so safe to read. The job may lack numpy."""
        with self.library._C._DisableTorchDispatch():
            slab = (slab.float() if self.stored_as == "<f4" else slab).contiguous()
        return ctypes.string_at(slab.data_ptr(), slab.numel() * slab.element_size())

    def _copy_of(self, piece: memory.Layout) -> Any:
        data, copied = piece.copy(self.pages.copy_runs if self.pages else memory.copy_runs)
        flat = self.library.frombuffer(data, dtype=self._dtype)
        copy = flat.as_strided(copied.shape, [step // piece.width for step in copied.strides])
        copy = copy.conj() if self._call("is_conj") else copy
        return copy.neg() if self._call("is_neg") else copy

    def _view_of(self, piece: memory.Layout, whole: memory.Layout) -> Any:
        if self._layout().address != whole.address:
            raise Unreadable(_DROPPED)
        offset = self._call("storage_offset") + (piece.address - whole.address) // piece.width
        return self._call("detach").as_strided(piece.shape, [step // piece.width for step in piece.strides], offset)

    def _layout(self) -> memory.Layout:
        """The tensor's layout as it is now."""
        with self.reading():
            shape, steps, width = tuple(self._read("shape")), self._call("stride"), self._call("element_size")
            if shape != self.shape:
                raise Unreadable(_DROPPED)
            address = self._call("data_ptr")
            reach = sum((size - 1) * step for size, step in zip(shape, steps)) * width
            if all(shape):
                end = self._call("storage_offset") * width + reach
                if not address or self._call("untyped_storage").nbytes() <= end:
                    raise Unreadable(_FREED)
                if self.device.startswith("cuda") and not cuda_adapter.is_mapped(address, address + reach):
                    raise Unreadable("its memory on the GPU is not mapped, as in vLLM's sleep mode")
        return memory.Layout(address, shape, [step * width for step in steps], width)

    def _tensor(self) -> Any:
        if (value := self._value()) is None:
            raise Unreadable(_DROPPED)
        return value

    def _read(self, name: str) -> Any:
        return getattr(self.library.Tensor, name).__get__(self._tensor())

    def _call(self, method: str) -> Any:
        return getattr(self.library.Tensor, method)(self._tensor())

    def _has_a_plain_shape(self) -> bool:
        return not self._read("is_nested") and all(type(size) is int for size in self._read("shape"))


def array_of(value: Any) -> NumpyArray | TorchTensor | None:
    if type(value) in (NumpyArray, TorchTensor):
        return value  # type: ignore[no-any-return]
    if issubclass(type(value), job.peek("torch", "Tensor") or ()):
        return TorchTensor(value)
    return NumpyArray(value) if issubclass(type(value), job.peek("numpy", "ndarray") or ()) else None


def held_lightly(value: Any, *, is_the_jobs: bool) -> Any:
    """The value, or for an array in borrowed memory a reader that leaves the job free to close that.

    Without `is_the_jobs` it may be a view that was made for us. Of a tensor, only that would keep the memory.
    """
    is_plain_tensor = type(value) is job.peek("torch", "Tensor") and not vars(value) and is_the_jobs
    if is_plain_tensor or issubclass(type(value), job.peek("numpy", "ndarray") or ()):
        array = array_of(value)
        if array is not None and array.let_go():
            return array
    return value


def why_unreadable(value: object) -> str | None:
    """Why an array's own methods, such as `repr`, would kill the job or wait for a busy device, if they would."""
    try:
        array = array_of(value)
    except (RuntimeError, TypeError, ValueError):  # As for a lazy module's parameter.
        return None
    if array is None or (isinstance(array, TorchTensor) and not array.has_plain_memory):
        return None
    try:
        array.check({})
    except Unreadable as error:
        return str(error)
    except RuntimeError:  # It has no storage, as inside `vmap`.
        pass
    return None
