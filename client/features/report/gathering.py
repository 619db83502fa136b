"""Asks the client's other commands for what a report needs. A part that cannot be had is named."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Callable, NamedTuple

from ....common.errors import RaydbgError
from ....protocol import jobs
from ....protocol.features.snapshots import Listed
from ....protocol.ls_entry import Entry
from ....protocol.stacks import Thread
from .contents import Contents, seen_in_snapshot, seen_live
from .folding import Row

_MOST_IN_FULL = 3
_MOST_STACKS = 10


class Commands(NamedTuple):
    """The client's commands, each with a selector or an id for its argument."""

    why: Callable[[str | None], Any]
    stacks: Callable[[str], list[tuple[list[Entry], list[Thread], str | None]]]
    memory: Callable[[str], str]
    snapshots: Callable[[], list[list[Listed]]]  # Grouped by what they were saved for, the newest first.
    frames: Callable[[str], dict[str, Any]]
    file: Callable[[str], dict[str, Any]]


def gather(commands: Commands, selector: str | None, *, is_snapshot: bool) -> Contents:
    if is_snapshot:
        return _of_snapshot(commands, selector or "")
    verdict = commands.why(selector)
    contents = Contents(verdict.job, verdict.verdict, _for_reader(verdict.text))
    if verdict.verdict == "ended":
        _add_snapshots(contents, commands, verdict.snapshot, verdict.suspects)
    elif verdict.verdict != "pending":
        _add_live(contents, commands, verdict.suspects)
    return contents


def _for_reader(verdict: str) -> str:
    """The reader has not asked which job is meant, and can type no command."""
    return "\n".join(line for line in verdict.splitlines() if not line.startswith(("No running job", "Next: ")))


def _add_file(contents: Contents, commands: Commands, which: str) -> None:
    """The cause often lies in a function that has returned."""
    with contextlib.suppress(RaydbgError):
        contents.file = commands.file(which)


def _of_snapshot(commands: Commands, which: str) -> Contents:
    process = commands.frames(which)
    entry = Entry("", job=process["entry"]["job"], labels=process["entry"]["labels"])
    contents = Contents(
        jobs.name_of(entry), "snapshot", "\n".join(filter(None, (process["headline"], process["error"])))
    )
    contents.processes.append(process)
    _add_file(contents, commands, which)
    return contents


def _add_snapshots(contents: Contents, commands: Commands, first: str | None, suspects: list[Entry]) -> None:
    group = next((group for group in commands.snapshots() if any(listed.entry.id == first for listed in group)), [])
    group = sorted(group, key=lambda listed: listed.entry.id != first)
    kinds = {seen_in_snapshot(listed, []).state: listed for listed in reversed(group)}  # The first of each kind.
    stacks: dict[str, list[Row]] = {}
    for state, listed in sorted(kinds.items(), key=lambda kind: group.index(kind[1]))[:_MOST_STACKS]:
        with _noting_failure(contents, f"snapshot {listed.entry.id}"):
            process = commands.frames(listed.entry.id)
            stacks[state] = [Row(*(frame[name] for name in Row._fields)) for frame in process["stack"]["frames"]]
            contents.processes += [process][: _MOST_IN_FULL - len(contents.processes)]
    for listed in group[:1]:
        _add_file(contents, commands, listed.entry.id)
    sightings = [seen_in_snapshot(listed, []) for listed in group]
    contents.add_sightings([seen._replace(stack=stacks.get(seen.state, [])) for seen in sightings], suspects)


def _add_live(contents: Contents, commands: Commands, suspects: list[Entry]) -> None:
    job = f"job={contents.job}"
    with _noting_failure(contents, "the stacks"):
        contents.add_sightings([seen for group in commands.stacks(job) for seen in seen_live(*group)], suspects)
    in_full = [found.entries[0] for found in contents.folds if found.is_odd][: _MOST_IN_FULL - 1]
    in_full += [found.entries[0] for found in contents.folds if not found.is_odd][:1]
    selectors = [f"{job},host={entry.host},pid={entry.pid}" for entry in in_full]
    for selector in selectors:
        with _noting_failure(contents, "variables"):
            contents.processes.append(commands.frames(selector))
    for selector in selectors[:1]:
        _add_file(contents, commands, selector)
    with _noting_failure(contents, "the memory"):
        contents.memory = commands.memory(job)


@contextlib.contextmanager
def _noting_failure(contents: Contents, what: str) -> Iterator[None]:
    try:
        yield
    except RaydbgError as error:
        contents.left_out.append(f"{what}: {error}")
