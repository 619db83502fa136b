"""Values and errors as text of bounded size, so that printing a huge one does not exhaust the job's memory."""

from __future__ import annotations

import sys
from typing import Any

from ....common import bounded_repr
from ....common.text import clip
from ...runtime import guard, job
from . import time_limit

NOT_READ = ", not read: "
_SCALARS = set(map(id, (bool, int, float, complex, str, bytes, bytearray, range, type(None))))


class _MayBlock(Exception):
    pass


def bounded(value: object, limit: int) -> tuple[str, bool]:
    """At most `limit` characters of repr(value), and whether that is all of it. Raises TooSlow."""
    try:
        return bounded_repr.joined(value, limit, _safe_repr)
    except _MayBlock:
        pass
    return time_limit.run(lambda: bounded_repr.joined(value, limit, of))


def is_safe_to_show(value: Any) -> bool:
    """Whether this value is shown with none of the job's own code. A tensor is best read on its own thread."""
    kind = type(value)
    is_array = kind is job.peek("numpy", "ndarray") and not value.dtype.hasobject
    return id(kind) in _SCALARS or is_array or kind is job.peek("torch", "Tensor")


def _safe_repr(value: object) -> str:
    if not is_safe_to_show(value):
        raise _MayBlock
    return of(value)


def of(value: Any) -> str:
    """The value's `repr`, unless it is an array whose memory cannot be read."""
    if id(type(value)) not in _SCALARS and ("numpy" in sys.modules or "torch" in sys.modules):
        from ...integrations import arrays_adapter

        if (why := arrays_adapter.why_unreadable(value)) is not None:
            return f"<{type(value).__name__} shape={tuple(value.shape)} dtype={value.dtype}{NOT_READ}{why}>"
    return repr(value)


def describe_error(error: BaseException) -> str:
    try:
        text = time_limit.run(lambda: str(error))
    except BaseException as failure:
        if isinstance(failure, KeyboardInterrupt) or guard.is_the_jobs(failure):
            raise
        text = ""
    return clip(f"{type(error).__name__}: {text[:300]}" if text else type(error).__name__, 300)
