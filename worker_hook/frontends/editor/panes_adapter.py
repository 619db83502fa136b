"""Changes our copy of pydevd, so that an editor's panes and completions neither alter a value nor wait on one."""

from __future__ import annotations

import threading
from functools import partial, wraps
from typing import Any, Callable

from ...core.inspection import looking, reprs, time_limit
from ...runtime import job_warnings

_NOT_RUN = "<not evaluated, since that may change the object; add it to Watch>"
_ABSENT: Any = object()
_of_this_stop = threading.local()


def patch() -> None:
    from _pydev_bundle import _pydev_completer, _pydev_imports_tipper
    from _pydevd_bundle import pydevd_resolver, pydevd_safe_repr, pydevd_utils

    def list_names(value: Any, names: Any = None, get: Any = _attribute, filter: Any = None) -> Any:
        return _pydev_imports_tipper.generate_imports_tip_for_module(value, names, get, filter)

    # A module's globals come before the builtins of the same names.
    vars(pydevd_resolver)["getattr"] = _attribute
    vars(pydevd_safe_repr)["repr"] = _repr
    vars(_pydev_completer).update(eval=looking.follow, dir2=list_names)
    for module in (pydevd_resolver, pydevd_safe_repr, pydevd_utils, _pydev_imports_tipper):
        vars(module)["hasattr"] = vars(module)["hasattr_checked"] = looking.is_defined
    vars(pydevd_resolver)["enumerate"] = lambda value: enumerate(looking.without_own_iterator(value))
    for owner, name in [
        (pydevd_resolver.DictResolver, "get_contents_debug_adapter_protocol"),
        *((pydevd_safe_repr.SafeRepr, name) for name in ("_repr_iter", "_repr_dict", "_is_long_iter")),
    ]:
        original = vars(owner)[name]
        setattr(owner, name, _on_what_is_stored(getattr(original, "__wrapped__", original)))


def _on_what_is_stored(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a method that iterates over its first argument, so that it runs no iterator of the job's."""

    @wraps(method)
    def on_what_is_stored(self: object, value: object, *arguments: Any, **options: Any) -> Any:
        return method(self, looking.without_own_iterator(value), *arguments, **options)

    return on_what_is_stored


def begin_stop() -> None:
    vars(_of_this_stop).clear()


def _in_time(key: object, work: Callable[[], Any]) -> Any:
    """Run `work` with a time limit. A key that has timed out is not retried at this stop: a list may hold many such."""
    if key in (slow := vars(_of_this_stop).setdefault("slow", [])):
        raise time_limit.TooSlow

    def quietly() -> Any:
        with job_warnings.ignored():  # Warnings of deprecated attributes, which the job itself does not use.
            return work()

    try:
        return time_limit.run(quietly)
    except time_limit.TooSlow:
        slow.append(key)
        raise


def _repr(value: Any) -> str:
    try:
        return reprs.of(value) if reprs.is_safe_to_show(value) else str(_in_time(type(value), partial(reprs.of, value)))
    except time_limit.TooSlow as error:
        return f"<{type(value).__name__}: {error}>"


def _attribute(value: Any, name: str, default: Any = _ABSENT) -> Any:
    try:
        if looking.is_stored(value, name):
            return getattr(value, name)
        return _in_time((type(value), name), partial(looking.attribute, value, name))
    except looking.WouldChange:
        return _NOT_RUN
    except time_limit.TooSlow as error:
        return f"<{error}>"
    except AttributeError:
        if default is _ABSENT:
            raise
        return default
