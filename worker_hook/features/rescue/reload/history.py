"""The reloads that are in effect in this process: it applies them, catches up on them, and takes them back."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import os
import threading
import tokenize
import weakref
from types import FrameType, FunctionType

from .....common.errors import RaydbgError
from .....common.text import one_line
from .....protocol.features.rescue import Reload
from .....storage import atomic, home
from ....core.inspection import job_files, reloaded, source
from ....core.inspection.reloaded import Successor
from ....integrations.torch import dynamo_adapter
from ....runtime import guard, job
from ....runtime.fork import PerProcess
from ....runtime.undisturbed import Undisturbed
from . import live_code, matching, pairing, versions
from .plan import Binding, Plan, Swap
from .planning import FilePlanner
from .signatures import Defaults

_UNDISTURBED_SECONDS = 0.2


@dataclasses.dataclass
class Applied:
    """One reload, and what it takes to undo it."""

    reload: Reload
    copies_before: dict[str, str | None] = dataclasses.field(default_factory=dict)
    successors: list[Successor] = dataclasses.field(default_factory=list)
    bindings_before: list[Binding] = dataclasses.field(default_factory=list)
    defaults_before: weakref.WeakKeyDictionary[FunctionType, Defaults] = dataclasses.field(
        default_factory=weakref.WeakKeyDictionary
    )
    changed: list[str] = dataclasses.field(default_factory=list)
    added: list[str] = dataclasses.field(default_factory=list)

    @property
    def files(self) -> str:
        return ", ".join(os.path.basename(file.path) for file in self.reload.files)


applied: list[Applied] = []  # The oldest first. A forked child has them too, as it has their code.
lock = PerProcess(threading.RLock)


def find(reload_id: str) -> Applied | None:
    return next((known for known in applied if known.reload.id == reload_id), None)


def plan_for(reload: Reload, running: list[FrameType]) -> Plan:
    """Raises RaydbgError if the reload would harm the job."""
    plan = Plan()
    live = live_code.with_names({os.path.basename(file.path) for file in reload.files}, running)
    for sent in reload.files:
        versions.compiled(sent.text, sent.path, False)  # For its syntax errors.
        known = [*live, *map(reloaded.original_of, job_files.importable())]
        meant = matching.files_meant(sent.path, known)
        originals = [] if live.keys() & meant else matching.originals_of_copy(sent, live)
        plan.changes.copies += [sent.path] if originals else []
        for file in originals or meant:
            plan.changes.files.append(sent.path)
            if file in live:
                plan.changes.paths.append(file)
                FilePlanner(plan, live[file], sent.text, running).run()
            else:
                plan.not_imported.append(file)
    for names in (plan.changes.files, plan.changes.changed, plan.changes.added, plan.changes.not_applied):
        names[:] = dict.fromkeys(names)
    has_moved = any(pairing.lines_of(old) != pairing.lines_of(new) for old, new, _ in plan.successors)
    plan.changes.has_work |= bool(plan.changes.changed or plan.bindings or plan.not_imported or has_moved)
    return plan


def apply(reload: Reload, plan: Plan) -> None:
    """It may be applied again, to code that has arrived since."""
    record = find(reload.id)
    if record is None:
        applied.append(record := Applied(reload))
    for copy, text in plan.texts.items():
        _save_copy(copy, text)
    for file in plan.copies:
        record.copies_before.setdefault(file, reloaded.copies.get(file))
    for swap in plan.swaps:
        record.defaults_before.setdefault(swap.function, Defaults.of(swap.function))
    record.successors += plan.successors
    record.changed = list(dict.fromkeys(record.changed + plan.changes.changed))
    record.added = list(dict.fromkeys(record.added + plan.changes.added))
    record.bindings_before += _carry_out(plan)
    reloaded.copies.update(plan.copies)
    reloaded.successors.update({id(successor.old): successor for successor in plan.successors})


def to_undo(reload: Reload) -> Applied | None:
    """The last reload. Raises RaydbgError if that is not of the files that are named."""
    wanted = {os.path.basename(file.path) for file in reload.files}
    last = applied[-1] if applied else None
    if last is not None and reload.undoes not in ("", last.reload.id):
        return None
    if last is not None and not wanted <= {os.path.basename(file.path) for file in last.reload.files}:
        raise RaydbgError(f"the last reload was of {last.files}; undo that first, or name no file")
    return last


def plan_to_undo(record: Applied, running: list[FrameType]) -> Plan:
    plan = Plan()
    plan.changes.files = [file.path for file in record.reload.files]
    plan.changes.changed, plan.changes.reload, plan.changes.reloads = (
        list(record.changed),
        record.reload.id,
        len(applied),
    )
    # Of several versions that the reload has replaced, the newest was in use.
    in_order = sorted(
        record.successors, key=lambda successor: successor.old.co_filename in record.copies_before.values()
    )
    back = {id(successor.new): Successor(successor.new, successor.old, successor.is_changed) for successor in in_order}
    plan.successors = list(back.values())
    live = live_code.with_names({os.path.basename(file) for file in record.copies_before}, running)
    for file in live.values():
        for function in file.functions(reloaded.latest(file.file)):
            successor = back.get(id(function.__code__))
            if successor is not None and successor.new.co_freevars == function.__code__.co_freevars:
                defaults = record.defaults_before.get(function, Defaults.of(function))
                plan.swaps.append(Swap(function, successor.new, defaults))
    still_used = {
        name
        for frame in running
        if id(frame.f_code) in back
        for _, code in [("", frame.f_code), *pairing.functions_in(frame.f_code)]
        for name in code.co_names
    }
    if still_used.isdisjoint(binding.name for binding in record.bindings_before):
        plan.bindings, plan.changes.added = record.bindings_before[::-1], list(record.added)
    else:
        plan.changes.not_applied.append(f"the removal of {', '.join(record.added)}, which a running call may need")
    return plan


def undo(record: Applied, plan: Plan) -> None:
    _carry_out(plan)
    applied.remove(record)
    for successor in record.successors:
        reloaded.successors.pop(id(successor.old), None)
    reloaded.successors.update({id(successor.old): successor for successor in plan.successors})
    for file, copy in record.copies_before.items():
        reloaded.copies[file] = copy or file


def catch_up() -> None:
    """Apply the reloads to code that has come into this process since: by an import, or from Ray."""
    with lock.value, guard.Contained("cannot give this process the job's reloaded code"):
        newest = {file.path: record for record in applied for file in record.reload.files}
        for record in list(applied):
            files = [file for file in record.reload.files if newest[file.path] is record or not record.copies_before]
            try:
                apply(
                    record.reload, plan_for(dataclasses.replace(record.reload, files=files), live_code.running_frames())
                )
            except RaydbgError as error:
                guard.warn(one_line(f"process {os.getpid()} keeps the old code of {record.files}: {error}"))


def _carry_out(plan: Plan) -> list[Binding]:
    """Change all at once, as other threads see it. Gives the bindings as they were."""
    with Undisturbed(_UNDISTURBED_SECONDS) if plan.swaps else contextlib.nullcontext():
        before = [binding.apply() for binding in plan.bindings]
        for swap in plan.swaps:
            swap.apply()
    if plan.swaps or plan.bindings:
        reloaded.generation += 1
        if dynamo_adapter.reset():
            plan.changes.notes.append("torch.compile compiles again, so the next step is slow.")
    return before


def _save_copy(copy: str, text: str) -> None:
    """Leave the text where tracebacks look for it."""
    versions.texts[copy] = text
    with contextlib.suppress(OSError):
        if not os.path.exists(copy):
            home.make_folder(os.path.dirname(copy))
            with atomic.replacing(copy) as temporary, open(temporary, "xb", opener=home.open_private) as out:
                out.write(_encoded(text))
        return
    job.load("linecache").cache[copy] = (len(text), None, source.lines_in(text), copy)


def _encoded(text: str) -> bytes:
    """The text in the encoding that it declares."""
    return text.encode(tokenize.detect_encoding(io.BytesIO(text.encode("utf-8", "replace")).readline)[0], "replace")
