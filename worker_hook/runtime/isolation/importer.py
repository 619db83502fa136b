"""A second instance of Python's import system, with a module table and a path of its own.

`startup/loader.py` runs this file by hand, since any import before it would go through the job's import system. Every
module that is loaded from here inherits builtins whose `__import__` leads back here.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Names = dict[str, Any]

# The hook's dependencies are found on the job's path, but are loaded as copies too.
_DEPENDENCIES = ("websockets", "debugpy")
# Modules that are only of use as the job's own instance. Ray pickles the broker's actor by reference, and a copy of
# `encodings` would register itself with the interpreter.
_THE_JOBS = ("__main__", "encodings", "numpy", "pandas", "ray", "raydbg.broker", "torch")
# These look at the job's modules, path and streams. Other copies get a `sys` that shows our table and path.
_NEED_THE_JOBS_SYS = ("inspect", "linecache", "pdb", "pydevd_plugins.extensions.types.pydevd_helpers")
# The C half of each of these imports the Python half at every use.
_IMPORTED_FROM_C = ("re", "typing")


class Importer:
    """Our import system. `at_start` has the names of the interpreter's own modules, as they were before the job ran.

    `packages` are those of ours that the job has imported already. `lock` is an RLock, held for each import.
    """

    def __init__(self, at_start: "dict[str, Names]", packages: "dict[str, ModuleType]", lock: "Any") -> None:
        self.modules: dict[str, Any] = {}
        self.jobs_import: Callable[..., Any] = at_start["builtins"]["__import__"]
        self.builtins = new_module("builtins", {**at_start["builtins"], "__import__": self.run, "__raydbg__": True})
        self._path_at_start: list[str] = at_start["sys"]["path"]
        self._lock = lock
        self._reference = at_start["_weakref"]["ref"]
        self._partial: Any = None
        self._lent: list[str] = []

        functions = {name: value for name, value in at_start["sys"].items() if callable(value) and name[-4:] != "hook"}
        functions["version_info"] = at_start["sys"]["version_info"]  # Tracers read it at each event.
        self._jobs_sys = _JobsSys("sys")
        self._jobs_sys.__dict__.update(functions)
        own: Names = {"meta_path": [], "path_hooks": [], "path_importer_cache": {}, "warnoptions": []}
        own.update({name: _Stream(name) for name in ("stdin", "stdout", "stderr")})
        flags = {name: getattr(sys.flags, name) for name in dir(sys.flags) if not name.startswith("_")}
        own["flags"] = type(sys.implementation)(**{**flags, "no_site": 1})  # Or a copy of `site` would run .pth files.
        own["path"] = [at_start["os"]["__file__"].rpartition("/")[0]]
        own["path"] += [folder for folder in self._path_at_start if folder.endswith("lib-dynload")]
        self._sys = new_module("sys", {**functions, **own, "modules": self.modules, "__getattr__": _JobsSys.read})
        self.core = new_module("raydbg.importlib", {"__builtins__": vars(self.builtins)})
        self._start_importlib(at_start)
        for name, package in packages.items():  # Their constants, but none of the submodules that the job has.
            names = {key: value for key, value in vars(package).items() if type(value) in (str, int, bool, list, dict)}
            self.modules[name] = new_module(name, {**names, "__spec__": self.core.ModuleSpec(name, None)})

    def _start_importlib(self, at_start: "dict[str, Names]") -> None:
        """Set up our importlib, with the same steps as the interpreter takes for its own."""
        copies = {name: new_module(name, names) for name, names in at_start.items() if name not in ("os", "sys")}
        copies["_imp"].acquire_lock = copies["_imp"].release_lock = lambda: None  # `_lock` covers all.
        copies["_io"].open_code = copies["_io"].FileIO  # The original would look `open` up in the job's `io`.
        core = self.core
        exec(copies["_imp"].get_frozen_object("_frozen_importlib"), vars(core))
        self.modules.update({name: copies[name] for name in ("_thread", "_warnings", "_weakref")})
        self.modules[core.__name__] = core
        core._get_module_lock = core._DummyModuleLock  # A real one is forgotten on whichever thread frees it.
        core._install(self._sys, copies["_imp"])
        self.modules.update(copies, sys=self._sys, builtins=self.builtins, _frozen_importlib=core)
        core._install_external_importers()
        self._sys.meta_path.append(self)

    def finish(self) -> None:
        """Complete the set-up, once it is certain that this importer is the process's only one."""
        with self._lock:
            if self._partial is None:
                self.load("raydbg.worker_hook.runtime.isolation.copies").install(self)
                self._partial = self.load("_functools").partial
                self._sys.path_hooks.insert(0, self.load("zipimport").zipimporter)

    def is_loading(self) -> bool:
        """Whether the calling thread is in the middle of an import, as a signal handler may find it."""
        return bool(self._lock._is_owned())

    def load(self, name: str, package: "str | None" = None) -> "Any":
        """Our `importlib.import_module`."""
        with self._lock:
            bare = name.lstrip(".")
            return self.core._gcd_import(bare, package, len(name) - len(bare))

    def run(
        self, name: str, globals: "Names | None" = None, locals: object = None, fromlist: "Any" = (), level: int = 0
    ) -> "Any":
        """Our `__import__`."""
        caller = str((globals or {}).get("__name__"))
        if fromlist == [] and globals is not None:  # Only PyImport_Import passes an empty list.
            return self._run_for_c(name, caller, fromlist)
        if name == "sys" and (caller.startswith("raydbg.") or caller in _NEED_THE_JOBS_SYS):
            return self._jobs_sys
        absolute = self.core._resolve_name(name, (globals or {})["__package__"], level) if level else name
        for shared in _THE_JOBS:
            if f"{absolute}.".startswith(f"{shared}."):
                if shared.partition(".")[0] not in sys.modules:
                    raise ModuleNotFoundError(f"the job has not imported {shared}", name=shared)
                return self.jobs_import(name, globals, locals, fromlist, level)
        with self._lock:
            try:
                found = self.core.__import__(name, globals, locals, fromlist or (), level)
                for imported in (absolute, *(f"{absolute}.{part}" for part in fromlist or ())):
                    self._bind_to_parent(imported)
                return found
            finally:
                while self._lent:
                    sys.modules.pop(self._lent.pop(), None)

    def _bind_to_parent(self, name: str) -> None:
        """Make a submodule an attribute of its parent. In a circular import, Python would look in the job's table."""
        parent, _, child = name.rpartition(".")
        if self.modules.get(name) is not None and parent in self.modules:
            vars(self.modules[parent]).setdefault(child, self.modules[name])

    def _run_for_c(self, name: str, caller: str, fromlist: "list[object]") -> "Any":
        """Import for C code, which ignores what `__import__` returns, and takes the module from the job's table.

        So our copy stays there until the C function frees `fromlist`, which is its next act. No bytecode runs in
        between, so no other thread can see it.
        """
        loading = self._lock._is_owned()
        for_a_copy = name in _IMPORTED_FROM_C and not caller.startswith("raydbg.")
        if sys.version_info < (3, 10):  # There the list is never freed, and only a module's own set-up imports.
            if not loading or name in sys.modules:
                return self.jobs_import(name)
            sys.modules[name] = self.load(name)
            self._lent.append(name)
            return sys.modules[name]
        if self._partial is None or not (loading or for_a_copy):
            return self.jobs_import(name)
        ours, table, token = self.load(name), sys.modules, set[None]()
        undo = map(table.__setitem__, [name], [table[name]]) if name in table else map(table.pop, [name])
        fromlist += self._reference(token, self._partial(next, undo)), token
        table[name] = ours
        return ours

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in _DEPENDENCIES:
            return None
        finder = self.modules["_frozen_importlib_external"].PathFinder
        for folder in (*sys.path, *self._path_at_start):
            spec: ModuleSpec | None = finder.find_spec(name, [folder])
            # A project may well have a script that is called websockets.py.
            if spec is not None and spec.loader is not None and (spec.parent or name != "websockets"):
                return spec
        return None


class _Stream:
    """The job's stream of this name, at each use. A copy that kept the stream itself would keep it from being freed."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> "Any":
        return getattr(getattr(sys, self._name), attribute)


class _JobsSys(type(sys)):  # type: ignore[misc]
    """The job's `sys`, but with the functions that the interpreter gave it."""

    @staticmethod
    def read(name: str) -> "Any":
        return getattr(sys, name)

    def __getattr__(self, name: str) -> "Any":
        return getattr(sys, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(sys, name, value)


def new_module(name: str, names: "Names") -> "Any":
    module: ModuleType = type(sys)(name)
    vars(module).update(names)
    return module
