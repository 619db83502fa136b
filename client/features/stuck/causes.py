"""Why a wait can never end: what could end it has died, was lost in a fork, or is held up by the wait itself."""

from __future__ import annotations

from ....common.known_waits import Kind
from ....protocol import node_agent
from . import wording
from .seen import Node, SeenThread, Severity

_DEATHS_NAMED = 2
_OF_OTHERS = (Kind.COLLECTIVE, Kind.DEVICE, Kind.NETWORK, Kind.EVENT_LOOP, Kind.ALL_THREADS)


def of(thread: SeenThread, targets: list[Node], *, is_certain: bool) -> list[str]:
    """Sentences on why the thread's wait is hopeless, if it is. `targets` are those that it may be waiting for."""
    if sentences := _pipe_left_open(thread):
        return sentences
    if is_certain or thread.kind in _OF_OTHERS or thread.severity is Severity.UNCLEAR:
        return []
    if sentences := _full_pool(thread, targets):
        return sentences
    if thread.kind is Kind.WORKERS and not thread.facts.ran and targets and all(target.is_idle for target in targets):
        pool = wording.name_of(thread.process)
        return _deaths(thread) or [f"All the workers of {pool} are idle, so a task was lost, as when one is killed."]
    if any(map(_may_yet_end_a_wait, targets)):
        return []
    if thread.kind is Kind.RAY:
        return _fork(thread, targets)
    return _deaths(thread) or _fork(thread, targets) or _own_event_loop(thread, targets)


def _may_yet_end_a_wait(node: Node) -> bool:
    return bool(node.evidence) or (node.severity is Severity.UNCLEAR and not node.is_idle)


def _pipe_left_open(thread: SeenThread) -> list[str]:
    facts, alive = thread.facts, {program.pid for program in thread.process.sample.programs}
    if not (facts.children and facts.peers) or alive.intersection(facts.children):
        return []
    child = f"The child (pid {facts.children[0]}) of {wording.name_of(thread.process)}"
    return [f"{child} has ended, but a process that inherited its output pipe keeps that open."]


def _full_pool(thread: SeenThread, targets: list[Node]) -> list[str]:
    members = [other for other in thread.process.threads if thread.pool and other.pool == thread.pool]
    do_all_wait = all(member.is_waiting_for_a_future and not member.facts.ran for member in members)
    has_other_hope = any(isinstance(target, SeenThread) and target.pool != thread.pool for target in targets)
    if not (members and do_all_wait) or has_other_hope:
        return []
    return [f"Every thread of {thread.pool} waits for a future, so none is free for a task given to that same pool."]


def _own_event_loop(thread: SeenThread, targets: list[Node]) -> list[str]:
    """Nothing but a coroutine could end the wait, and none can run."""
    has_other_hope = any(not (isinstance(target, SeenThread) and target.facts.coroutines) for target in targets)
    if not thread.blocks_its_event_loop or thread.kind not in (Kind.THREAD, Kind.SIGNAL) or has_other_hope:
        return []
    return [f"A coroutine of {wording.name_of(thread.process)} blocks its event loop, so no other coroutine can run."]


def _deaths(thread: SeenThread) -> list[str]:
    facts = thread.facts
    polls_what_another_holds = facts.loop is not None and facts.loop.target and facts.peers
    if facts.wait.startswith(("reads a socket", "opens")) or polls_what_another_holds or not thread.has_users_code:
        return []
    deaths = thread.process.sample.deaths[:_DEATHS_NAMED]
    return [f"In {wording.name_of(thread.process)}, the {death.who} {death.how}." for death in deaths]


def _fork(thread: SeenThread, targets: list[Node]) -> list[str]:
    process, facts = thread.process, thread.facts
    is_beneath_a_fork = any("popen_fork" in frame.file for frame in thread.place.frames[:-2])
    is_forked = node_agent.FORKED in process.entry.labels or is_beneath_a_fork
    is_rank = process.entry.rank is not None and not process.role  # It has threads of torch's that a fork did not make.
    knows_it_is_alone = process.sample.from_inside or len(process.threads) == 1
    if not is_forked or is_rank or thread.kind in (Kind.RELATIVE, Kind.CHILD, Kind.WORKERS):
        return []
    if thread.kind is Kind.RAY:
        what = "Ray's connection"
    elif facts.waits_on != "lock" or targets or not knows_it_is_alone or process.sample.has_busy_native_thread:
        return []
    elif thread.is_waiting_for_a_future:
        what = "a thread or a thread pool"
    elif thread.kind is not None:
        what = "a thread"
    elif facts.wanted or not process.sample.has_openmp:
        what = "a lock"
    else:
        what = "OpenMP's threads, or for a lock,"
    return [
        f"A forked child waits for {what} that it got from its parent. "
        'A fork copies no threads; start it with "spawn" or "forkserver".'
    ]
