"""Works out the plan for one edited file. It changes nothing, and refuses what would make the job fail."""

from __future__ import annotations

import os
import sys
from types import CodeType, FrameType, FunctionType
from typing import Any

from .....common.errors import RaydbgError
from ....core.inspection import reloaded
from ....core.inspection.reloaded import Successor
from ....cpython.code_objects import SUSPENDABLE
from ....runtime import rewritten
from ..retry import rewriting
from . import attributes, derived, new_names, pairing, signatures, top_level, versions
from .live_code import LiveFile
from .new_names import NewFile
from .pairing import Named
from .plan import Binding, Plan, Swap
from .signatures import NeedsTopLevel


class FilePlanner:
    def __init__(self, plan: Plan, live: LiveFile, text: str, running: list[FrameType]) -> None:
        self._plan, self._changes, self._live, self._running = plan, plan.changes, live, running
        self._name = os.path.basename(live.file)
        self._is_rewritten = live.file in rewritten.texts or any(map(rewritten.is_rewritten, live.codes()))
        self._copy = plan.copies[live.file] = versions.copy_of(live.file, text)
        plan.texts[self._copy] = text
        self._version = versions.compiled(text, self._copy, self._is_rewritten)
        self._file = NewFile(versions.tree_of(text), self._version.runnable)
        self._as_loaded = self._earlier(live.file)
        self._old_names: set[str] = set()
        self._new_code: list[tuple[Named, dict[str, Any], set[str]]] = []  # With its globals, and those it read before.
        self._newly_read: dict[str, str] = {}  # Attributes, each with a function that reads it.
        self._added: set[str] = set()
        self._not_added: dict[str, str] = {}  # Why, by the last part of the name.
        self._explained: set[str] = set()  # Functions whose headers need no further word.

    def run(self) -> None:
        for version_file in self._live.version_files():
            if version_file != self._copy:
                self._swap_functions(version_file)
        self._check_likeness()
        self._add_functions()
        self._supply_globals()
        self._check_attributes()
        self._name_top_level()

    def _earlier(self, file: str) -> versions.Version | None:
        return versions.earlier(file, self._live.codes(file), self._running, is_rewritten=self._is_rewritten)

    def _not_applied(self, line: int, text: str) -> None:
        self._changes.not_applied.append(f"{self._name}:{line}: {text}" if line else f"{self._name}: {text}")

    def _swap_functions(self, version_file: str) -> None:
        """Plan for the code of one version: that which was loaded, or that of an earlier reload."""
        earlier, live = self._earlier(version_file), self._live.named_codes(version_file)
        old = list(pairing.functions_in(earlier.runnable)) if earlier else live
        self._old_names.update(function.name for function in old)
        parents = [earlier.runnable] if earlier else [function.code for function in live]
        pairs = pairing.pair_up(old, self._file.functions, [*parents, self._version.runnable])
        is_latest = version_file == reloaded.latest(self._live.file)
        for name, code in live:
            if (new := pairs.get(pairing.identity(code))) is not None:
                is_changed = pairing.fingerprint(code) != pairing.fingerprint(new.code)
                self._plan.successors.append(Successor(code, new.code, is_changed))
                if is_changed and is_latest and "<locals>" in name and not pairing.is_expression(code):
                    self._changes.changed.append(new.name)  # It may have no function yet.
        for name, code in old if is_latest else ():
            new = pairs.get(pairing.identity(code))
            is_changed = new is not None and pairing.fingerprint(code) != pairing.fingerprint(new.code)
            if new and is_changed and (kept := derived.what_is_kept(name, self._file.definition_of(new.code))):
                self._not_applied(new.code.co_firstlineno, kept)
        for function in self._live.functions(version_file):
            if (new := pairs.get(pairing.identity(function.__code__))) is not None:
                self._swap(function, new)
            elif any(other.name == function.__qualname__ for other in self._file.functions):
                self._not_applied(0, f"it is not clear which {function.__qualname__} is which, so one keeps its code")
            elif is_latest and not pairing.is_expression(function.__code__):
                self._not_applied(0, f"{function.__qualname__} is no longer in the file, but the job keeps it")

    def _swap(self, function: FunctionType, new: Named) -> None:
        old, line = function.__code__, new.code.co_firstlineno
        try:
            if old.co_freevars != new.code.co_freevars:
                names = " and ".join(sorted(set(old.co_freevars) ^ set(new.code.co_freevars)))
                raise NeedsTopLevel(f"its use of {names.replace('__class__', 'super()')} changes its closure")
            if (old.co_flags ^ new.code.co_flags) & SUSPENDABLE:
                raise NeedsTopLevel("it would become, or cease to be, a generator or a coroutine")
            defaults = signatures.for_new_code(function, new.code, self._file.definition_of(new.code))
        except NeedsTopLevel as why:
            self._not_applied(line, f"{new.name} keeps its old code, since {why}")
            self._explained.add(new.name)
            return
        if defaults.kept:
            self._not_applied(line, f"{new.name} keeps its old default for {' and '.join(defaults.kept)}")
        if defaults.kept or not signatures.have_same_parameters(old, new.code):
            self._explained.add(new.name)
        self._changes.changes_parameters |= signatures.may_break_callers(function, new.code, defaults)
        self._plan.swaps.append(Swap(function, new.code, defaults))
        if pairing.fingerprint(old) != pairing.fingerprint(new.code):
            self._changes.changed.append(new.name)
            self._newly_read.update(dict.fromkeys(attributes.needed_by(new.code) - attributes.needed_by(old), new.name))
        self._new_code.append((new, function.__globals__, new_names.globals_read_by(old)))

    def _check_likeness(self) -> None:
        old = {name for name in self._old_names if "<" not in name}
        if old and not old & {function.name for function in self._file.functions}:
            raise RaydbgError(
                f"this {self._name} has none of the functions of {self._live.file}; is it the right file?"
            )

    def _add_functions(self) -> None:
        if self._as_loaded is not None:
            self._old_names.update(function.name for function in pairing.functions_in(self._as_loaded.plain))
        for class_name, node in self._file.plain_functions():
            name = f"{class_name}.{node.name}".lstrip(".")
            if name in self._old_names:
                continue
            for names in self._live.globals_for(class_name):
                owners: list[Any] = (
                    new_names.classes_named(class_name, names.get("__name__")) if class_name else [names]
                )
                attribute = _mangled(node.name, class_name)
                for owner in owners:
                    has_it = attribute in (vars(owner) if class_name else owner)
                    if has_it and (self._as_loaded is None or self._copy in self._live.version_files()):
                        continue
                    try:
                        value, function = self._file.make_function(node, names, owner if class_name else None)
                    except NeedsTopLevel as why:
                        self._not_added[attribute] = str(why)
                        self._not_applied(node.lineno, f"{name} is not added, since {why}")
                        continue
                    if node.name == "__post_init__":
                        self._not_applied(node.lineno, f"{name} is not called, since its class was made without it")
                    self._bind(Binding(owner, attribute, value), name)
                    self._newly_read.update(dict.fromkeys(attributes.needed_by(function.__code__), name))
                    self._new_code.append((Named(name, function.__code__), names, set()))

    def _bind(self, binding: Binding, name: str) -> None:
        self._plan.bindings.append(binding)
        self._changes.added.append(name)
        self._added.add(name)

    def _supply_globals(self) -> None:
        """A function that Ray has sent has only the globals that its old code read, so this may add old ones too."""
        builtins = vars(sys.modules["builtins"])
        for (name, code), names, read_before in self._new_code:  # The list grows meanwhile.
            for lacking in sorted(self._not_added.keys() & set(code.co_names) - read_before):
                why = self._not_added[lacking]
                raise RaydbgError(f"{name} uses {lacking}, which cannot be added to a running job, since {why}")
            for wanted in sorted(new_names.globals_read_by(code) - read_before):
                is_planned = any(binding.owner is names and binding.name == wanted for binding in self._plan.bindings)
                if wanted in names or wanted in builtins or is_planned or self._file.may_be_unset(wanted, names):
                    continue
                if wanted in rewriting.GLOBALS:
                    self._plan.bindings.append(Binding(names, wanted, rewriting.GLOBALS[wanted]))
                    continue
                try:
                    value = self._file.value_of_global(wanted, names)
                except NeedsTopLevel as why:
                    raise RaydbgError(f"{name} would fail, since it uses {wanted}, and {why}") from None
                self._bind(Binding(names, wanted, value), wanted)
                if type(value) is FunctionType and value.__code__.co_filename == self._copy:
                    self._new_code.append((Named(wanted, value.__code__), names, set()))

    def _check_attributes(self) -> None:
        modules = {names.get("__name__") for _, names, _ in self._new_code}
        for module in modules:
            attributes.check_objects_have(self._newly_read, self._file.tree, module)

    def _name_top_level(self) -> None:
        if self._as_loaded is None:
            self._compare_constants()
            self._not_applied(0, "any change outside its functions; the job no longer has the old text to compare")
            return
        changed, gone = top_level.differences(self._as_loaded.plain, self._version.plain)
        # The header of a function that an earlier reload has given other parameters is compared with that reload's.
        if (latest := self._earlier(reloaded.latest(self._live.file))) is not None:
            since = {part.name for part in top_level.differences(latest.plain, self._version.plain)[0]}
            self._explained |= _with_other_parameters(self._as_loaded.plain, latest.plain) - since
            self._changes.has_work |= self._is_rewritten and bool(since)  # `retry` can use a top-level statement.
        for part in changed:
            is_done = part.name in self._added or (part.kind == top_level.GLOBAL and self._has_same_value(part.name))
            if not (is_done or (part.kind == top_level.HEADER and part.name in self._explained)):
                self._not_applied(part.line, part.describe())
        for part in gone:
            self._not_applied(0, f"the removal of {part.describe()}, which was on line {part.line}")

    def _has_same_value(self, name: str) -> bool:
        """Whether the job has what the file says already, as after an earlier reload, or a change at the prompt."""
        for names in self._live.globals_for(""):
            try:
                value = self._file.value_of_global(name, names)
            except NeedsTopLevel:
                return False
            if name not in names or not (value is names[name] or signatures.is_same_plain_value(value, names[name])):
                return False
        return bool(self._live.globals_for(""))

    def _compare_constants(self) -> None:
        for name, node in self._file.constants():
            if any(name in names and signatures.differs(node, names[name]) for names in self._live.globals_for("")):
                self._not_applied(node.lineno, f"the global {name}")


def _with_other_parameters(old: CodeType, new: CodeType) -> set[str]:
    olds = dict(pairing.functions_in(old))
    return {
        name
        for name, code in pairing.functions_in(new)
        if name in olds and not signatures.have_same_parameters(olds[name], code)
    }


def _mangled(name: str, class_name: str) -> str:
    is_private = class_name and name.startswith("__") and not name.endswith("__")
    return f"_{class_name.rpartition('.')[2].lstrip('_')}{name}" if is_private else name
