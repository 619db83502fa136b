"""Says in words what processes, threads and programs do."""

from __future__ import annotations

from collections.abc import Iterable

from ....common import known_waits
from ....common.formats import count, format_ranks
from ....common.known_waits import Kind
from ....protocol import node_agent
from ....protocol.features.stuck.samples import Place
from ....protocol.ls_entry import place
from . import seen
from .seen import Evidence, Node, Seen, SeenProgram, SeenThread

_SENTENCES = 3
_PLACES_NAMED = 2
_MOSTLY = 0.75


def name_of(process: Seen) -> str:
    entry = process.entry
    if entry.rank is None:
        return f"{entry.name} (pid {entry.pid} on {entry.host})"
    return f"rank {entry.rank}'s child (pid {entry.pid})" if process.role == node_agent.CHILD else f"rank {entry.rank}"


def subject_of(process: Seen) -> str:
    """The process's name, for the start of a sentence."""
    return name_of(process) if process.entry.rank is None else name_of(process).capitalize()


def part_of(node: Node) -> str:
    """What to call the node within its process. Empty for the thread that stands for the process."""
    if not isinstance(node, SeenThread) or (node is node.process.main and not node.facts.coroutines):
        return ""
    facts = node.facts
    if not facts.coroutines:
        return f"a thread of {node.pool}" if node.pool else f"the thread {facts.name}"
    others = f", like {facts.coroutines - 1:,} more," if facts.coroutines > 1 else ""
    outermost = next((frame for frame in node.place.frames if not frame.library), node.place.frames[0])
    return f"the call {facts.call}{others}" if facts.call else f"the coroutine {outermost.function}{others}"


def sentences_on(nodes: Iterable[Node]) -> list[str]:
    """Sentences on what each does. Ranks that do the same share a sentence."""
    alike: dict[tuple[str, str, bool], list[Seen]] = {}
    sentences = []
    for node in nodes:
        if isinstance(node, SeenProgram):
            program = f"{node.facts.name} (pid {node.facts.pid} on {node.process.entry.host})"
            sentences.append(f"The program {program} {doing(node)}.")
            continue
        is_rank = node.process.entry.rank is not None and node.process.role != node_agent.CHILD
        alike.setdefault((part_of(node), doing(node), is_rank), []).append(node.process)
    del sentences[_SENTENCES:]
    for (part, words, are_ranks), members in list(alike.items())[:_SENTENCES]:
        members = list(dict.fromkeys(members))
        ranks = {process.entry.rank or 0 for process in members}
        if len(members) == 1:
            who = name_of(members[0]) if part else subject_of(members[0])
        elif are_ranks and len(ranks) == len(members):
            who = f"{'each' if part else 'Each'} of ranks {format_ranks(ranks)}"
        else:
            who = f"{'each' if part else 'Each'} of {count(len(members), 'process')}, such as {name_of(members[0])},"
        sentences.append(f"In {who.rstrip(',')}, {part} {words}." if part else f"{who} {words}.")
    if rest := sum(map(len, list(alike.values())[_SENTENCES:])):
        sentences[-1] += f" `raydbg stacks` shows {rest:,} more."
    return sentences


def doing(node: Node) -> str:
    """What it does, as the words that follow its name in a sentence."""
    if isinstance(node, Seen):
        return f"could not be seen ({node.error or 'it runs no Python code'})"
    if isinstance(node, SeenProgram):
        return "is at work" if node.evidence else (node.facts.wait or "does not run") + _peers(node)
    facts = node.facts
    if node.holds_gil and facts.waits_on != "stopped":
        inside = f", and {facts.wait}" if facts.wait else ", in one long call or a loop on one line"
        line = f": `{facts.source}`" if facts.source and not facts.wait else ""
        return f"holds the GIL {at(node.place)}{inside}{line}"
    if node.evidence:
        return f"{_work_of(node)}, and was {_places_of(node)}"
    if node.is_idle and not node.has_users_code:
        return "waits for requests" if node.kind is Kind.SERVER else "is idle, in none of your code"
    if node.polls and facts.loop is not None:
        until = f" for {facts.loop.target}" if facts.loop.target else ""
        if facts.loop.condition and not until:
            until = f" for as long as `{facts.loop.condition}`"
        if facts.busy and not until:
            return f"spins in a loop {at(node.place)}, and none of its variables changes"
        return f"polls {at(node.place)}{until}"
    wait = _wait_of(node)
    if wait and not node.has_users_code and (node.wait or node.facts.peers):  # A line of a library would add nothing.
        return f"{wait.rstrip(',')}{_peers(node)}"
    return f"{wait} {at(node.place)}{_peers(node)}" if wait else f"wakes now and then, and was {_places_of(node)}"


def on_exceptions(nodes: Iterable[Node]) -> list[str]:
    """A sentence on the first of these that waits in a `finally` or an `except`."""
    for node in nodes:
        if isinstance(node, SeenThread) and node.facts.handling and not node.polls:
            return [f"{subject_of(node.process)} is still handling {node.facts.handling}."]
    return []


@seen.once_for_each_place
def at(spot: Place) -> str:
    frame = seen.users_frame(spot) or spot.frames[-1]
    library = known_waits.library_at(seen.tail_of(spot))
    return f"at {place(frame.file, frame.line)} in {seen.function_of(spot)}" + (f", {library}" if library else "")


def _work_of(thread: SeenThread) -> str:
    if thread.evidence is Evidence.HEAVY:
        return "computes" if thread.facts.busy else "reads or writes"
    if thread.receives:
        return "receives data"
    return f"runs, with a new value in `{thread.news[0]}`" if thread.news else "runs"


def _wait_of(thread: SeenThread) -> str:
    facts = thread.facts
    name = f" `{facts.wanted}`" if facts.wanted else ""
    if facts.waits_on == "stopped":
        return facts.wait
    if thread.kind is Kind.EVENT_LOOP and thread.process.is_ray_worker and not thread.has_users_code:
        return "is in a call, but no thread is in your code, as when a coroutine awaits"
    is_join = thread.wait is None or thread.wait.functions == "join"
    if facts.waits_for and thread.kind in (None, Kind.THREAD):
        other = thread.process.threads[facts.waits_for[0]]
        if facts.wanted:
            holder = "it holds itself" if other is thread else f"{other.facts.name} holds"
            return f"waits for{name}, which {holder},"
        if is_join and not facts.coroutines:
            return f"waits for {other.facts.name} to end"
    if facts.children and facts.peers:
        return "waits for the end of a child's output"
    if facts.children and thread.kind is Kind.CHILD:
        return f"waits for its child (pid {facts.children[0]}) to end"
    if thread.wait is not None:
        return thread.wait.words.format(name)
    if thread.kind is Kind.DEVICE:
        return "waits for its GPU"
    if thread.sleeps_for_ever:
        return "sleeps in a loop that has no end"
    if facts.coroutines and not facts.wait:
        return "awaits other tasks" if facts.waits_for else f"awaits the future{name}"
    return facts.wait + name if not facts.ran or facts.wanted else ""


def _peers(node: SeenThread | SeenProgram) -> str:
    """Who is at the other end of its pipe, or holds its file's lock."""
    if not node.facts.peers:
        return ""
    names = {program.pid: program.name for program in node.process.sample.programs}
    others = [f"{names[pid]} (pid {pid})" for pid in node.facts.peers if pid in names]
    owner = name_of(node.process) if isinstance(node, SeenProgram) else "this process itself"
    who = " and ".join(others[:2]) or owner
    return f"; {who} holds that lock" if "a lock on" in node.facts.wait else f"; at its other end is {who}"


def _places_of(thread: SeenThread) -> str:
    shares: dict[str, float] = {}
    for spot in thread.facts.places:
        shares[at(spot)] = shares.get(at(spot), 0) + spot.share
    commonest = sorted(shares.items(), key=lambda item: -item[1])[:_PLACES_NAMED]
    if len(shares) == 1:
        return commonest[0][0]
    if commonest[0][1] >= _MOSTLY:
        return f"mostly {commonest[0][0]}"
    return " and ".join(f"{int(share * 100)}% of the time {where}" for where, share in commonest)
