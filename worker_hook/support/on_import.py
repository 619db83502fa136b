"""Patches a module as soon as it has been imported, so that the hook never has to import it."""

import sys

from .. import AT_START
from .entry_points import entry_point
from .guard import Contained

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Patch = Callable[[ModuleType], object]

_STANDARD_LIBRARY = AT_START["os"]["__file__"].rpartition("/")[0]
_waiting: "dict[str, list[Patch]]" = {}


def call(name: str, patch: "Patch") -> None:
    """Call `patch` with the module: now if the job has it, and otherwise as its import ends."""
    module = sys.modules.get(name)
    if module is None:
        _waiting.setdefault(name, []).append(patch)
        if FINDER not in sys.meta_path:
            sys.meta_path.insert(0, FINDER)
    else:
        _apply(module, patch)


def is_whole_library(module: "ModuleType") -> bool:
    """False while some thread is still importing it."""
    return not (getattr(module.__spec__, "_initializing", False) or _is_a_namesake(module))


def _apply(module: "ModuleType", patch: "Patch") -> None:
    if _is_a_namesake(module):
        return
    with Contained(f"a feature is off, since this version of {module.__name__} is not one that raydbg knows"):
        patch(module)


def _is_a_namesake(module: "ModuleType") -> bool:
    """A project's own pdb.py, say, which is about proteins."""
    file = str(getattr(module, "__file__", ""))
    return "." not in module.__name__ and "-packages/" not in file and not file.startswith(_STANDARD_LIBRARY)


class _Finder:
    def __init__(self) -> None:
        self._asking: set[str] = set()  # The search below asks every finder, so it comes back to this one.

    @entry_point
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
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
