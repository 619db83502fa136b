"""The libraries of this machine that stand for the job's. Each is imported only when an expression needs it."""

from __future__ import annotations

import importlib
import re
import types
from typing import Any

from . import standard_types
from .nodes import Node
from .stand_ins import Loader, NotSaved, StandIn

# Modules whose functions depend only on their arguments, except for the names in _ABOUT_THE_PROCESS.
_PURE = """
    numpy numpy.linalg numpy.fft numpy.testing pandas pandas.testing torch torch.nn torch.nn.functional torch.linalg
    torch.fft torch.special torch.testing math cmath statistics itertools functools operator string re json copy
    collections collections.abc heapq bisect textwrap
""".split()  # noqa: SIM905
_ABOUT_THE_PROCESS = r"_.*|get_?(?!item|attr).*|(is|are)_\w*(enabled|available)|\w*seed|options|\w*shares?_memory"
_LIBRARYS_CLASSES = (
    r"torch\.(Tensor|Size|dtype|device|nn\.parameter\.Parameter)|pandas\.(core\.\w+\.)?(DataFrame|Series)"
)
_NUMPYS_CLASSES = r"numpy\.(ndarray|memmap|dtype|bool_?|str_|bytes_|(u?int|float|complex)\d+)"


class Libraries:
    """Imports libraries on demand. `notes` says what may make an answer differ from the job's, until it is shown."""

    def __init__(self, jobs_versions: dict[str, str], default_dtype: str) -> None:
        self.notes: dict[str, None] = {}
        self.default_dtype = default_dtype
        self.jobs_versions = jobs_versions
        self._loaded: dict[str, Any] = {}

    def get(self, name: str) -> Any:
        """The library with this name, or None if it cannot be imported here."""
        if name not in self._loaded:
            try:
                self._loaded[name] = importlib.import_module(name)
            except (ImportError, OSError):
                self._loaded[name] = None
            library = self._loaded[name]
            ours, theirs = str(getattr(library, "__version__", "")), self.jobs_versions.get(name, "")
            if ours and theirs and ours.partition(".")[0] != theirs.partition(".")[0]:
                self.notes[f"The job had {name} {theirs}, and {ours} here may compute and print otherwise."] = None
        return self._loaded[name]

    def numpy(self) -> Any:
        """This machine's numpy, which is a dependency of raydbg."""
        return self.get("numpy")


class SavedModule(StandIn):
    """A stand-in for a module. It refuses names such as `torch.cuda`, which are about this process, not the job."""

    def _saved_lack(self) -> str:
        return f"that needs the job's own {self._saved_node.module}"

    def _saved_description(self) -> str:
        return f"<module '{self._saved_node.module}'>"

    def _saved_real(self) -> Any:
        name, values = self._saved_node.module, self._saved_values
        if (package := name.partition(".")[0]) in ("torch", "pandas"):
            values.need(package, "$saved(...) gives a value's data for numpy, which is here as np")
        elif package == "numpy":
            values.libraries.numpy()  # Notes a release of numpy that differs from the job's.
        return importlib.import_module(name)

    def _saved_class(self) -> Any:
        return types.ModuleType

    def __getattr__(self, name: str) -> Any:
        module, values = self._saved_node.module, self._saved_values
        if name.startswith("_saved"):
            raise AttributeError(name)
        if name == "__name__":
            return module
        if name == "__version__":
            return values.libraries.jobs_versions.get(module) or self._saved_refuse()
        if re.fullmatch(_ABOUT_THE_PROCESS, name) or not hasattr(real := self._saved_real(), name):
            raise NotSaved(f"{module}.{name} is about the job's process, or its release of {module}")
        found = getattr(real, name)
        if isinstance(found, types.ModuleType):
            if found.__name__ not in _PURE:
                raise NotSaved(
                    f"{module}.{name} is about the job's process; `import {found.__name__}` gives this one's"
                )
            return SavedModule(Node("object", module=found.__name__), values)
        if isinstance(found, type):  # The job's values are instances of the class that was rebuilt, if there is one.
            number = values.nodes.class_named(f"{found.__module__}.{found.__qualname__}")
            is_rebuilt = number is not None and found.__module__.partition(".")[0] == "torch"
            return values([number]) if is_rebuilt else found
        return found

    def __dir__(self) -> list[str]:
        return dir(self._saved_real())


def module(node: Node, values: Loader) -> list[SavedModule]:
    """A list with a stand-in for the node's module, if that is in _PURE. Empty for any other node.

    A module of the user's own with such a name is told apart by its saved attributes.
    """
    return [SavedModule(node, values)] if node.module in _PURE and not node.attributes else []


def real_class(name: str, values: Loader) -> Any:
    """This machine's class of that name. None unless its instances are rebuilt as real ones."""
    library = None
    if re.fullmatch(_LIBRARYS_CLASSES, name):
        library = values.library(name.partition(".")[0])
    elif re.fullmatch(_NUMPYS_CLASSES, name):
        library = values.libraries.get("numpy")
    if library is None:
        return standard_types.CLASSES.get(name)
    return getattr(library.nn if name.endswith("Parameter") else library, name.rpartition(".")[2], None)
