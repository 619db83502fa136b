"""Tells as cheaply as it can whether a tensor holds a NaN or an Inf."""

from __future__ import annotations

import cmath
import math
import sys
from collections.abc import Iterable
from typing import Any

FINITE, INF, NAN = range(3)  # The state of a tensor is that of its worst element.


class Reader:
    def __init__(self) -> None:
        torch = self._torch = sys.modules["torch"]
        self._tensor, self._strided, self._half = torch.Tensor, torch.strided, torch.float16
        self._kinds = {torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128}

    def is_tensor(self, value: object) -> bool:
        return issubclass(type(value), self._tensor)

    def overflows_easily(self, tensor: Any) -> bool:
        return tensor.dtype is self._half

    def tensors_in(self, values: Iterable[Any]) -> list[Any]:
        """The tensors among these values, and in their lists, that can hold a NaN and can be read now."""
        found = []
        for value in values:
            kind = type(value)
            if kind is list or kind is tuple:
                found += self.tensors_in(value)
            elif (kind is self._tensor or self.is_plain_class(kind)) and self._can_read(value):
                found.append(value)
        return found

    def states(self, tensors: list[Any]) -> list[int]:
        """The state of each tensor, from its sum, which takes one pass and no memory.

        All sums are begun before any is read, so that a device is awaited once.
        """
        totals = [self._total(tensor) for tensor in tensors]
        return [
            FINITE if cmath.isfinite(total.item()) else self._state_from_extremes(tensor)
            for tensor, total in zip(tensors, totals)
        ]

    def worst(self, tensors: list[Any]) -> int:
        return max(self.states(tensors), default=FINITE)

    def extremes(self, tensor: Any) -> Any:
        """A tensor with the least and the greatest element of this one. Both are NaN if any element is."""
        real = self._torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
        return self._torch.stack(real.aminmax())

    def is_plain_class(self, kind: Any) -> bool:
        return issubclass(kind, self._tensor) and kind.__torch_dispatch__ is self._tensor.__torch_dispatch__

    def _can_read(self, tensor: Any) -> bool:
        if tensor.dtype not in self._kinds or tensor.layout is not self._strided or tensor.is_nested:
            return False
        if tensor.is_cuda:  # While a CUDA graph is captured, no operator runs, and a read would end the capture.
            return not self._torch.cuda.is_current_stream_capturing() and tensor.data_ptr() != 0
        return bool(tensor.is_cpu or tensor.is_mps or tensor.is_xpu) and tensor.data_ptr() != 0

    def _total(self, tensor: Any) -> Any:
        if not tensor.dim():
            return tensor
        return tensor.sum(dtype=self._torch.float32) if tensor.dtype is self._half and tensor.is_cuda else tensor.sum()

    def _state_from_extremes(self, tensor: Any) -> int:
        """The state of a tensor whose sum is not finite. The sum may have overflowed, or have added +Inf to -Inf."""
        low, high = self.extremes(tensor).tolist()
        if math.isnan(low) or math.isnan(high):
            return NAN
        return INF if math.isinf(low) or math.isinf(high) else FINITE
