"""The verdict on a job, from the facts about its processes. Nothing here does I/O."""

from __future__ import annotations

import dataclasses

from ....common.formats import count, format_duration
from ....common.known_waits import Kind
from ....protocol import node_agent
from ....protocol.ls_entry import Entry
from ....protocol.node_agent import RayTables
from ...core.processes.coverage import Coverage
from . import chains, pauses, ranks, resources, slowness, wording
from .graph import Graph
from .seen import Evidence, Node, Seen, SeenThread, Severity
from .verdict import Diagnosis, unchanged

_FROM_OUTSIDE = (
    "This was read from outside. With the hook on and a process that can be woken, `why` also sees coroutines, what "
    "has died, what a loop polls, who holds a lock, and a collective's group and shapes."
)
_RECORDER_OFF = (
    "torch's flight recorder is off, so a collective that waits on a GPU cannot be seen. Next time set "
    "TORCH_FR_BUFFER_SIZE=2000; up to torch 2.7, TORCH_NCCL_TRACE_BUFFER_SIZE."
)
_MOST_SENTENCES = 6


@dataclasses.dataclass
class Facts:
    processes: list[Seen]
    pauses: list[Entry]
    ray_before: list[RayTables]
    ray_after: list[RayTables]
    seconds: float
    coverage: Coverage
    has_silent_nodes: bool = False


def judge(facts: Facts) -> Diagnosis:
    processes = facts.processes
    earlier = {task.id for tables in facts.ray_before for task in tables.tasks}
    graph = Graph(processes, [task for tables in facts.ray_after for task in tables.tasks if task.id in earlier])
    worlds = ranks.worlds_of(processes)
    signs = _signs_of_progress(facts)
    is_under_way = bool(signs) or resources.is_starting_a_worker(processes, facts.ray_after)
    diagnosis = (
        pauses.paused(processes, facts.pauses)
        or chains.deadlock(graph)
        or ranks.stuck(worlds, graph, facts.coverage)
        or resources.shortage(processes, facts.ray_before, facts.ray_after, facts.seconds)
        or slowness.slow_rank(worlds)
        or _blocked(graph, facts.seconds, is_under_way=is_under_way)
        or _with_no_fault(graph, facts.seconds, signs)
    )
    if diagnosis.kind == "healthy":
        diagnosis = slowness.starved(worlds, graph) or diagnosis
    if diagnosis.kind in ("healthy", "unknown"):
        diagnosis.sentences += resources.on_queue(processes, facts.ray_after)
    if diagnosis.kind in ("blocked", "collective", "unknown"):
        diagnosis.sentences[:0] = resources.on_failures(processes, facts.ray_after)
    unseen = [process for process in graph.tops() if process.main is None and not process.has_ended]
    gaps = wording.sentences_on(process for process in unseen if process not in diagnosis.suspects)
    gaps += ranks.out_of_reach(worlds, facts.coverage)
    del diagnosis.sentences[_MOST_SENTENCES:]
    if diagnosis.kind == "healthy" and (gaps or facts.has_silent_nodes):
        diagnosis.kind, diagnosis.headline = "unknown", "cannot be judged from the part that was seen."
    if diagnosis.kind == "unknown":
        diagnosis.sentences[:0] = gaps
    else:
        diagnosis.sentences += gaps
    if diagnosis.kind not in ("healthy", "paused", "starved"):
        diagnosis.sentences += _limits(diagnosis, graph)
    return diagnosis


def _signs_of_progress(facts: Facts) -> list[str]:
    """Sentences on the progress that shows in no single thread."""
    signs = []
    if any(call.has_moved for process in facts.processes for call in process.sample.collectives):
        signs.append("Its collectives end, and no rank keeps the others waiting.")
    if resources.do_tasks_end(facts.processes, facts.ray_before, facts.ray_after):
        signs.append("Its Ray tasks end.")
    return signs


def _blocked(graph: Graph, seconds: float, *, is_under_way: bool) -> Diagnosis | None:
    """Follow the waits from the job's real work. The more else goes on, the graver a wait must be to count."""
    roots = [root for process in graph.tops() for root in graph.roots[process]]
    is_quiet = not is_under_way and not any(_may_feed_others(root, graph) for root in roots)
    limits: dict[Node, Severity] = {}
    for root in roots:
        is_on_time = any(task.is_on_time for task in graph.ray.running.get(root.process, ()))
        has_moved = any(call.has_moved for call in root.process.sample.collectives)
        if graph.worker_behind(root) or is_on_time or has_moved:
            limits[root] = Severity.HOPELESS
        elif root.is_idle or _only_waits_for_idle(root, graph):
            limits.update(dict.fromkeys(_requests_in(root.process), Severity.BLOCKED))
        else:
            limits[root] = Severity.WAITING if is_quiet else Severity.BLOCKED
    for process in graph.processes:
        nodes: list[Node] = [*process.threads] or [process]
        for node in nodes:
            if node.severity is Severity.FROZEN and process.role != node_agent.LAUNCHER:
                limits.setdefault(node, Severity.FROZEN)
    found = graph.follow(limits)
    if not found.ends:
        return None
    sentences = chains.explain(graph, found)
    if found.severity > Severity.HOPELESS:
        sentences = [*sentences[: _MOST_SENTENCES - 1], unchanged(seconds)]
    return Diagnosis("blocked", "is blocked.", sentences, chains.suspects_of(found.ends))


def _may_feed_others(root: Node, graph: Graph) -> bool:
    """Whether others may rightly be waiting for this one. A monitor process does only light work, and is no rank."""
    process = root.process
    is_worker = process.entry.rank is not None or process.is_ray_worker
    if (worker := graph.worker_behind(root)) is not None:
        return is_worker or worker.evidence is not Evidence.LIGHT
    return is_worker and isinstance(root, SeenThread) and root.will_soon_wake


def _only_waits_for_idle(root: Node, graph: Graph) -> bool:
    """Whether this is the event loop of a server that has nothing to do."""
    if not isinstance(root, SeenThread) or root.kind is not Kind.EVENT_LOOP or graph.edges[root]:
        return False
    return any(thread.facts.coroutines and thread.is_idle for thread in root.process.threads)


def _requests_in(server: Seen) -> list[Node]:
    """The threads of a server that may be stuck in a request. Others wait for work, or for their clients."""
    return [
        thread
        for thread in server.users_threads
        if thread.kind not in (Kind.SIGNAL, Kind.NETWORK, Kind.EVENT_LOOP)
        and not thread.facts.wait.startswith("reads a socket")
    ]


def _with_no_fault(graph: Graph, seconds: float, signs: list[str]) -> Diagnosis:
    """Healthy needs evidence of progress. Without any, a job is idle or unknown."""
    roots = [root for process in graph.tops() for root in graph.roots[process] if not isinstance(root, Seen)]
    workers = list(dict.fromkeys(filter(None, map(graph.worker_behind, roots))))
    if not workers:
        servers = [process for process in graph.tops() if all(root.is_idle for root in graph.roots[process])]
        handlers = [thread for server in servers for thread in server.users_threads]
        workers = [thread for thread in handlers if thread.evidence is Evidence.HEAVY]
    unfinished = [root for root in roots if not (graph.worker_behind(root) or root.is_idle)]
    waiting = [root for root in unfinished if not _only_waits_for_idle(root, graph)]
    if workers or signs:
        moving = len({worker.process for worker in workers})
        first = f"In {format_duration(seconds)}, {moving:,} of {count(len(graph.processes), 'process')} made progress."
        sentences = [*([first] if workers else []), *signs, *wording.sentences_on(workers)]
        polling = [root for root in waiting if isinstance(root, SeenThread) and root.polls]
        return Diagnosis("healthy", "looks healthy.", sentences + wording.sentences_on(polling)[:1], [])
    if not waiting:
        idle = [thread for process in graph.tops() for thread in process.users_threads if thread.is_idle]
        is_unseen = any(thread.kind is Kind.SERVER and not thread.process.sample.from_inside for thread in idle)
        sentences = wording.sentences_on(idle) + ([_FROM_OUTSIDE] if is_unseen else [])
        return Diagnosis("healthy", "is idle, and waits for work.", sentences, [])
    found = graph.follow(dict.fromkeys(waiting, Severity.UNCLEAR))
    sentences = chains.explain(graph, found)[:3] if found.ends else wording.sentences_on(waiting)
    headline = f"showed neither progress nor a fault in {format_duration(seconds)}."
    return Diagnosis("unknown", headline, sentences, [], "why {job} --sample 30s" if seconds < 30 else "")


def _limits(diagnosis: Diagnosis, graph: Graph) -> list[str]:
    """Sentences on what could not be seen, and might have said more."""
    about = diagnosis.suspects or graph.tops()
    if diagnosis.kind == "collective":
        about = about + [process for process in graph.processes if process.in_collective]
    sentences = []
    if any(process.main and not process.sample.from_inside for process in about):
        sentences.append(_FROM_OUTSIDE)
    if any(process.sample.is_recorder_off for process in graph.processes):
        sentences.append(_RECORDER_OFF)
    return sentences
