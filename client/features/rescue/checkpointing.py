"""`raydbg checkpoint`: picks one rank for each distinct shard, has those write, and has one of them check the whole."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Sequence
from typing import Any

from ....common.errors import BadInput, RaydbgError
from ....common.formats import format_ranks, format_size, name_ranks
from ....common.text import one_line
from ....protocol.features.rescue import FINISH, MAKE_FOLDER, READ_STATE, STAY, WRITE, Checkpoint, State
from ....protocol.ls_entry import Entry
from ...core.armed import setting
from ...core.brokers.broker_set import BrokerSet
from ...core.formatting import answers
from ...core.processes import job_list
from ...core.processes.process_list import ProcessList
from . import asking

_UNSAVED = "nothing was saved"
_POLL_SECONDS = 0.25


@dataclasses.dataclass
class Saved:
    folder: str
    names: list[str]
    bytes: int
    ranks: list[int]  # Those that wrote. Whatever is not sharded comes from the first.

    @property
    def text(self) -> str:
        source = f" from {name_ranks(format_ranks(self.ranks))}" if self.ranks else ""
        whole = " Every shard is there." if len(self.ranks) > 1 else ""
        return one_line(f"Saved {', '.join(self.names)}{source} in {self.folder} ({format_size(self.bytes)}).{whole}")

    def to_json(self) -> dict[str, Any]:
        return {"text": self.text, **vars(self)}


def new_checkpoint(folder: str, names: Sequence[str]) -> Checkpoint:
    if not folder.strip() or "://" in folder:
        raise BadInput("give the path of a new folder on the cluster")
    for name in names:
        if not all(part.isidentifier() for part in name.split(".")):
            raise BadInput(f"{name!r} is not the name of a variable; write names such as model or trainer.optimizer")
    return Checkpoint(setting.new_id(), folder, list(names))


def save(brokers: BrokerSet, process_list: ProcessList, checkpoint: Checkpoint) -> Saved:
    chosen = process_list.chosen()
    job_list.check_one_job(process_list.selector, chosen, "save")
    entries = job_list.one_for_each_process(chosen)
    paused = [entry for entry in entries if entry.stopped]
    entries = job_list.ranks_among(entries) or paused or entries
    if len({entry.rank for entry in entries}) < len(entries):
        raise RaydbgError(
            f"{len(entries)} processes match that are not the ranks of one model; name one by its id or pid="
        )
    try:
        process_list.ask(STAY, 3 * process_list.deadline, paused)
        return _save(brokers, process_list, checkpoint, entries, paused)
    finally:
        with contextlib.suppress(RaydbgError):
            process_list.ask(STAY, 0.0, paused)


def _save(
    brokers: BrokerSet, process_list: ProcessList, checkpoint: Checkpoint, entries: list[Entry], paused: list[Entry]
) -> Saved:
    groups = process_list.ask(READ_STATE, checkpoint, entries)
    states = {entry_id: state for group in groups if (state := READ_STATE.result_of(group)) for entry_id in group.ids}
    failures = [group for group in groups if group.error is not None]
    if not states or (failures and any(state.shards for state in states.values())):
        asking.results(READ_STATE, groups, _UNSAVED)
    for group in failures:
        brokers.on_gap(f"{answers.name_members(group, {})}: {group.error}")
    writers = choose_writers([(entry, states[entry.id]) for entry in entries if entry.id in states])
    leader, state = writers[0]
    ((folder, _),) = asking.results(MAKE_FOLDER, process_list.ask(MAKE_FOLDER, checkpoint, [leader]), _UNSAVED)
    checkpoint = Checkpoint(checkpoint.id, folder, checkpoint.names, leader.rank or 0, state.keys, len(writers))
    unfinished = f"the checkpoint is not whole, so {folder} has no index, and cannot be loaded"
    while True:
        groups = process_list.ask(WRITE, checkpoint, [entry for entry, _ in writers])
        progress = asking.results(WRITE, groups, unfinished)
        process_list.ask(STAY, 3 * process_list.deadline, paused)
        if all(part.is_done for part, _ in progress):
            break
        written = sum(part.written * group.count for part, group in progress)
        total = sum(part.total * group.count for part, group in progress)
        brokers.on_progress(f"Saving: {format_size(written)} of {format_size(total)}")
        time.sleep(_POLL_SECONDS)
    ((size, _),) = asking.results(FINISH, process_list.ask(FINISH, checkpoint, [leader]), unfinished)
    return Saved(folder, state.names, size, [entry.rank for entry, _ in writers if entry.rank is not None])


def choose_writers(states: list[tuple[Entry, State]]) -> list[tuple[Entry, State]]:
    """One rank for each distinct set of parts: a paused one if there is any, and then the lowest."""
    _check_one_model(states)
    by_parts: dict[tuple[str, str], tuple[Entry, State]] = {}
    in_order = sorted(states, key=lambda pair: (not pair[0].stopped, pair[0].rank or 0))
    is_sharded = any(state.shards for _, state in states)
    for entry, state in in_order:
        if is_sharded or state.names == in_order[0][1].names:
            by_parts.setdefault((state.keys, state.shards), (entry, state))
    writers = list(by_parts.values())
    if len({state.step for _, state in writers}) > 1:
        steps = {
            state.step: [entry.rank for entry, other in writers if other.step == state.step] for _, state in writers
        }
        where = ", ".join(f"{name_ranks(format_ranks(ranks))} at {step}" for step, ranks in steps.items())
        raise RaydbgError(
            f"{_UNSAVED}: the ranks have made different numbers of updates ({where}), so their shards do not belong "
            "together. Let the one that is behind make its update first"
        )
    return writers


def _check_one_model(states: list[tuple[Entry, State]]) -> None:
    """The stages of a pipeline, for one, have other weights under the same names."""
    first_alike: dict[tuple[str, ...], tuple[Entry, State]] = {}
    for entry, state in states:
        other, others_state = first_alike.setdefault((state.step, *state.names), (entry, state))
        if state.weights != others_state.weights:
            raise RaydbgError(
                f"{_UNSAVED}: ranks {other.rank} and {entry.rank} have different weights that are not shards of one "
                f"model. Save each in a folder of its own, as in: raydbg checkpoint rank={entry.rank} FOLDER"
            )
