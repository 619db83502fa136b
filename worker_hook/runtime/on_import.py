"""Patches a module as soon as it has been imported, so that the hook never has to import it."""

import sys

from .. import AT_START
from .entry_point_registry import entry_point
from .guard import Contained

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Patch = Callable[[ModuleType], object]

_STANDARD_LIBRARY = AT_START["os"]["__file__"].rpartition("/")[0]
_OF_THE_STANDARD_LIBRARY = ("pdb", "runpy", "threading")  # Among the top-level modules that we wait for.
_waiting: "dict[str, list[Patch]]" = {}
_users_modules: "set[str]" = set()
_listeners: "list[Callable[[str, Any], None]]" = []


def call(name: str, patch: "Patch", *, is_library: bool = True) -> None:
    """Call `patch` with the module: now if the job has it, and otherwise as its import ends."""
    if not is_library:
        _users_modules.add(name)
    module = sys.modules.get(name)
    if module is None:
        _waiting.setdefault(name, []).append(patch)
        _install_finder()
    else:
        _apply(module, patch)


def before_each(listener: "Callable[[str, Any], None]") -> None:
    """Call `listener` as each later import begins, with the module's name and its package's path."""
    if listener not in _listeners:
        _listeners.append(listener)
        _install_finder()


def _install_finder() -> None:
    if FINDER not in sys.meta_path:
        sys.meta_path.insert(0, FINDER)


def is_whole_library(module: "ModuleType") -> bool:
    """Whether the module is the library that its name suggests, and no thread is still importing it."""
    return not (getattr(module.__spec__, "_initializing", False) or _only_shares_the_name(module))


def _apply(module: "ModuleType", patch: "Patch") -> None:
    if module.__name__ not in _users_modules and _only_shares_the_name(module):
        return
    with Contained(f"a feature is off, since this version of {module.__name__} is not one that raydbg knows"):
        patch(module)


def _only_shares_the_name(module: "ModuleType") -> bool:
    """True for a project's own pdb.py, say, about proteins. A library's package counts wherever it is installed."""
    name = module.__name__
    file = str(getattr(module, "__file__", ""))
    if name in _OF_THE_STANDARD_LIBRARY:
        return not file.startswith(_STANDARD_LIBRARY)
    return "." not in name and not hasattr(module, "__path__") and "-packages/" not in file


class _Finder:
    def __init__(self) -> None:
        self._asking: set[str] = set()  # The search below asks every finder, so it comes back to this one.

    @entry_point
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        for listener in _listeners:
            with Contained("cannot look at an import"):
                listener(name, path)
        if name not in _waiting or name in self._asking:
            return None
        self._asking.add(name)
        try:
            for finder in sys.meta_path:
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _Loader(spec)  # type: ignore[assignment]
                    return spec
            return None
        finally:
            self._asking.discard(name)


class _Loader:
    """Stands in for a module's loader until the module runs, and then applies the patches."""

    def __init__(self, spec: "Any") -> None:
        self._spec = spec
        self._loader = spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    @entry_point
    def exec_module(self, module: "ModuleType") -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        for patch in _waiting.pop(self._spec.name, ()):
            _apply(module, patch)


FINDER = _Finder()
