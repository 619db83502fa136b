"""How each of our copies is made, and where it must differ from the original in order to leave the job alone."""

import sys

from . import c_modules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.machinery import ModuleSpec
    from typing import Any

    from .importer import Importer

# These forward to the job's instance, which is imported only if something in it is used. The job's coroutines and
# classes work with no other; websockets imports the heavy importlib.metadata and then has no use for it.
_FORWARDED = ("asyncio", "importlib.metadata", "pickle")
# Loading one of these changes the process, or ties it to our copies for good. What imports them can do without.
_REFUSED = ("_asyncio", "_curses", "_decimal", "_elementtree", "_pickle", "_zoneinfo", "readline")
_CALLS_THE_JOBS_TIME = ("_datetime",) if sys.version_info < (3, 10) else ()


def install(importer: "Importer") -> None:
    modules, load_source = importer.modules, importer.core._load_unlocked
    c_loaders = (importer.core.BuiltinImporter, modules["_frozen_importlib_external"].ExtensionFileLoader)

    def load(spec: "ModuleSpec") -> "Any":
        if spec.name in _FORWARDED:
            module = modules[spec.name] = _forwarding(spec.name, importer)
        elif spec.loader is c_loaders[0] or type(spec.loader) is c_loaders[1]:
            module = modules[spec.name] = c_modules.copy(spec)
        else:
            module = load_source(spec)
        if spec.name in _ADJUSTMENTS:
            _ADJUSTMENTS[spec.name](module, importer)
        return module

    importer.core._load_unlocked = load
    modules.update(dict.fromkeys(_REFUSED + _CALLS_THE_JOBS_TIME))
    # Before release 14, websockets' plain client imports this one, which needs asyncio, and then has no use for it.
    unused = modules["websockets.legacy.client"] = c_modules.ModuleType("websockets.legacy.client")
    vars(unused)["__all__"] = []
    for name in ("_io", "_signal", "_thread", "_warnings", "posix", "time"):
        if name in modules:
            c_modules.restore(modules[name])
            if name in _ADJUSTMENTS:
                _ADJUSTMENTS[name](modules[name], importer)
    importer.builtins.open = modules["_io"].open


def _forwarding(name: str, importer: "Importer") -> "Any":
    def read(attribute: str) -> "Any":
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return getattr(importer.jobs_import(name, fromlist=["__name__"]), attribute)

    module = c_modules.ModuleType(name)
    vars(module)["__getattr__"] = read
    return module


def _adjust_ast(ast: "Any", importer: "Importer") -> None:
    """In some releases of Python 3.11, a parse fails if a collection interrupts it and another one runs meanwhile."""
    if sys.version_info[:2] != (3, 11):
        return
    from functools import partial
    from itertools import starmap

    from .at_once import run_at_once

    def compile_at_once(*arguments: "Any", **options: "Any") -> "Any":
        found: list[Any] = []
        run_at_once(map(found.append, starmap(partial(compile, **options), [arguments])))
        return found[0]

    ast.compile = compile_at_once


def _adjust_ctypes(ctypes: "Any", importer: "Importer") -> None:
    """Importing `ctypes` empties this cache, after which the job's pointer types would no longer match."""
    ctypes._pointer_type_cache = {}


def _adjust_dataclasses(dataclasses: "Any", importer: "Importer") -> None:
    """`fields` knows a true field by an object's identity, and the job's classes have the job's object."""
    dataclasses.fields = lambda value: tuple(
        field for field in value.__dataclass_fields__.values() if field._field_type.name == "_FIELD"
    )


def _adjust_importlib(importlib: "Any", importer: "Importer") -> None:
    importlib.import_module, importlib.__import__ = importer.load, importer.run


def _adjust_io(io: "Any", importer: "Importer") -> None:
    io.open_code = io.FileIO  # The original would look `open` up in the job's `io`.


def _adjust_json(json: "Any", importer: "Importer") -> None:
    """The C parser looks for its error class among the job's modules. Without it, `json` uses the Python one."""
    del json.make_scanner, json.scanstring


def _adjust_posix(posix: "Any", importer: "Importer") -> None:
    from ... import ENVIRONMENT_AT_START

    posix.environ = _Environment(posix.environ, ENVIRONMENT_AT_START)
    register = posix.register_at_fork

    def register_at_fork(**hooks: "Any") -> None:
        """A library, such as `logging`, may hold no lock over the job's fork. It makes a new one in the child anyway.

        The fork would take that lock and then wait for our import, which may need it. And a fork that had begun before
        the library was loaded would release the lock without having taken it.
        """
        if sys._getframe(1).f_globals["__name__"].startswith("raydbg."):
            register(**hooks)
        elif "after_in_child" in hooks:
            register(after_in_child=hooks["after_in_child"])

    posix.register_at_fork = register_at_fork


def _adjust_thread(thread: "Any", importer: "Importer") -> None:
    # Importing `threading` would take over the lock on which others wait to join the importing thread.
    thread._set_sentinel = thread.allocate_lock
    thread.LockType = type(thread.allocate_lock())  # gevent replaces it.
    if sys.version_info >= (3, 10):  # eventlet complains of every lock of the job's class that it has not replaced.
        thread.RLock = c_modules.create(importer.core.BuiltinImporter.find_spec("_thread")).RLock


def _adjust_time(time: "Any", importer: "Importer") -> None:
    """time-machine patches the clocks in C, where no copy escapes it. It leaves `perf_counter` alone."""
    steady = time.monotonic = time.perf_counter
    offset = time.time() - steady()
    time.time = lambda: steady() + offset


def _adjust_warnings(warnings: "Any", importer: "Importer") -> None:
    """Our libraries' warnings are not the job's business, and their filters must not become the job's."""
    warnings.filters, warnings._onceregistry = [], {}
    warnings.warn = warnings.warn_explicit = lambda *_, **__: None
    warnings._filters_mutated = warnings._filters_mutated_lock_held = lambda: None


class _Environment:
    """The data behind our `os.environ`: the job's, or what it was at the start if the job has wiped it."""

    def __init__(self, live: "dict[bytes, bytes]", at_start: "dict[bytes, bytes]") -> None:
        self._live, self._at_start = live, at_start

    def __getitem__(self, name: bytes) -> bytes:
        wiped = name not in self._live and b"PYTHONBREAKPOINT" not in self._live
        return (self._at_start if wiped else self._live)[name]

    def __setitem__(self, name: bytes, value: bytes) -> None:
        self._live[name] = value

    def __delitem__(self, name: bytes) -> None:
        del self._live[name]

    def __iter__(self) -> "Iterator[bytes]":
        return iter(self._live)

    def __len__(self) -> int:
        return len(self._live)


_ADJUSTMENTS = {
    "_ctypes": _adjust_ctypes,
    "_io": _adjust_io,
    "_json": _adjust_json,
    "_thread": _adjust_thread,
    "_warnings": _adjust_warnings,
    "ast": _adjust_ast,
    "dataclasses": _adjust_dataclasses,
    "importlib": _adjust_importlib,
    "posix": _adjust_posix,
    "time": _adjust_time,
}
