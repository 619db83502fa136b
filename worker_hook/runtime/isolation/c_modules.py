"""Copies of modules that are written in C. Many cannot be loaded twice, so a copy is a new table of the same names."""

import _thread
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

ModuleType = type(_thread)  # Our copy of `types` is not there yet.
_FUNCTION: "Any" = type(len)
# The job is left our instance of these. They are built in, so that no file of the job's could take their place. We
# must know its `deque` when we see one; and in Python 3.9, only the last `atexit` that was made runs its handlers.
_ONE_INSTANCE = {"_collections", "atexit"}.intersection(sys.builtin_module_names)
# Green-thread libraries replace and delete names in these for good. A second instance leaves the first as it is.
_CAN_BE_MADE_ANEW = ("select", "time", "_thread") if sys.version_info >= (3, 10) else ("select", "time")


def copy(spec: "ModuleSpec") -> "Any":
    jobs_module = sys.modules.get(spec.name)
    is_genuine = (
        type(jobs_module) is ModuleType and getattr(vars(jobs_module).get("__spec__"), "origin", None) == spec.origin
    )
    original: Any = jobs_module if is_genuine else create(spec)
    if spec.name in _ONE_INSTANCE:
        sys.modules.setdefault(spec.name, original)
    module = ModuleType(spec.name)
    vars(module).update(vars(original))
    if is_genuine:
        restore(module)
    return module


def create(spec: "Any") -> "Any":
    """Make a new instance, and leave the job's module table as it was.

    A module of the older kind puts itself in that table, or fills in whatever has its name there.
    """
    absent: Any = object()
    jobs_module = sys.modules.get(spec.name, absent)
    if spec.origin != "built-in":
        sys.modules.pop(spec.name, None)
    try:
        module = spec.loader.create_module(spec)
        module.__spec__ = spec
        spec.loader.exec_module(module)
    finally:
        if jobs_module is absent:
            sys.modules.pop(spec.name, None)
        else:
            sys.modules[spec.name] = jobs_module
    return module


def restore(module: "Any") -> None:
    """Put back what the job had replaced before the copy was made."""
    names, spec = vars(module), module.__spec__
    original = sys.modules.get(spec.name)
    compared = [name for name in names if not name.startswith("__") and name != "_excepthook"]  # We wrap that one.
    replaced = [name for name in compared if _is_foreign(names[name], original)]
    if replaced and spec.name in _CAN_BE_MADE_ANEW:
        names.update(vars(create(spec)))
    elif replaced:  # Whoever mocks a function keeps the original, in order to put it back.
        import gc

        classes: list[Any] = [kind for kind in type.__subclasses__(object) if kind.__module__ == module.__name__]
        functions = [referrer for referrer in gc.get_referrers(original) if type(referrer) is _FUNCTION]
        names.update({value.__name__: value for value in classes + functions if value.__name__ in replaced})


def _is_foreign(value: "Any", module: object) -> bool:
    if type(value) is _FUNCTION:
        return value.__self__ is not module
    if issubclass(type(value), type):  # A class that is written in C has no methods that are written in Python.
        return any(type(member) is type(copy) for member in vars(value).values())
    return callable(value)
