"""A whole tensor at the prompt. This module is imported only where numpy is installed."""

from __future__ import annotations

import functools
from typing import Any, Callable

import numpy as np

from .nodes import NotSaved
from .stand_ins import attribute

_ELEMENTWISE = ("isnan", "isinf", "isfinite", "abs", "log", "exp", "sqrt")


class _Size(int):
    """numpy's `size` is a number, and torch's a method."""

    shape: tuple[int, ...]

    def __call__(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return np.asarray(value) if isinstance(value, Tensor) else value


def _wrapped(result: Any) -> Any:
    return result.view(Tensor) if type(result) is np.ndarray else result


def _reduction(name: str, **defaults: object) -> Callable[..., Any]:
    def reduce(self: Tensor, *arguments: Any, **options: Any) -> Any:
        if name in ("min", "max") and (arguments or "dim" in options):
            raise NotSaved(f"torch's {name} along an axis is not here; numpy's is np.{name}(x, axis=...)")
        renamed = {{"dim": "axis", "keepdim": "keepdims"}.get(key, key): each for key, each in options.items()}
        return _wrapped(getattr(np.asarray(self), name)(*arguments, **{**defaults, **renamed}))

    return reduce


def _unlike_torchs(name: str) -> Callable[..., Any]:
    def refuse(*_: object, **__: object) -> Any:
        raise NotSaved(f"torch's {name} is not here, and numpy's means something else; that one is np.{name}(x)")

    return refuse


class _AsInTorch:
    """Where numpy has a method of the same name, it does what torch's does or is refused."""

    sum, mean, any, all, min, max = map(_reduction, ("sum", "mean", "any", "all", "min", "max"))
    argmin, argmax = map(_reduction, ("argmin", "argmax"))
    std, var = _reduction("std", ddof=1), _reduction("var", ddof=1)
    repeat, nonzero, sort, take = map(_unlike_torchs, ("repeat", "nonzero", "sort", "take"))

    @property
    def size(self: Any) -> _Size:
        size = _Size(np.asarray(self).size)
        size.shape = self.shape
        return size

    @property
    def data(self) -> Any:
        return self

    def transpose(self: Any, *axes: Any) -> Any:
        return self.swapaxes(*axes) if len(axes) == 2 else _wrapped(np.asarray(self).transpose(*axes))

    def flatten(self: Any, start_dim: int = 0) -> Any:
        return self.reshape(*self.shape[:start_dim], -1)

    def view(self: Any, *shape: Any) -> Any:
        return np.asarray(self).view(*shape) if isinstance(shape[0], (type, str)) else self.reshape(*shape)

    def detach(self) -> Any:
        return self

    cpu = clone = detach

    def numpy(self) -> Any:
        return np.asarray(self)

    def float(self) -> Any:
        return _wrapped(np.array(self, "float32"))

    def numel(self: Any) -> int:
        return int(self.size)

    def dim(self: Any) -> int:
        return len(self.shape)

    def norm(self) -> Any:
        return np.linalg.norm(np.abs(np.asarray(self)).astype("float64").ravel())


class Tensor(_AsInTorch, np.ndarray):  # type: ignore[misc,type-arg,unused-ignore]
    """numpy's array, with the device and the attributes that it had. numpy's own functions see a plain array."""

    _saved_node: Any
    _saved_load: Any

    def __array_finalize__(self, source: Any) -> None:
        is_part = isinstance(source, Tensor) and source.dtype == self.dtype
        self._saved_node, self._saved_is_part = source._saved_node if is_part else None, True

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        plain = {key: _plain(each) for key, each in options.items()}
        return _wrapped(getattr(ufunc, method)(*_plain(inputs), **plain))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return function(*_plain(arguments), **{key: _plain(each) for key, each in options.items()})

    @property
    def device(self) -> Any:
        return self._saved_node.device if self._saved_node else "cpu"

    def __getattr__(self, name: str) -> Any:
        if name in _ELEMENTWISE:
            return functools.partial(getattr(np, name), self)
        is_own = not name.startswith(("__", "_saved")) and not self._saved_is_part
        if is_own and name in (self._saved_node.attributes or ()):
            return attribute(self._saved_node, self._saved_load, name)
        if name.startswith("_"):
            raise AttributeError(name)
        if is_own and name == "grad" and self._saved_node.attributes is not None:
            return None
        raise NotSaved(f"this tensor has come back as numpy's array, which has no {name!r}; numpy is here as np")

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __str__(self) -> str:
        return str(np.asarray(self))

    def __repr__(self) -> str:
        node, shown = self._saved_node, np.array2string(np.asarray(self), separator=", ", prefix="tensor(")
        device = f", device={node.device!r}" if node and node.device != "cpu" else ""
        return f"tensor({shown}, dtype={node.dtype if node else self.dtype}{device})"
