"""The graph of who waits for whom, and the ends of the chains that start at the job's real work."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ....common import circles
from ....common.known_waits import Kind
from ....protocol import node_agent
from ....protocol.node_agent import RayTask
from . import causes
from .ray_calls import RayCalls
from .seen import Evidence, Node, Seen, SeenProgram, SeenThread, Severity


class Edge(NamedTuple):
    target: Node
    is_certain: bool  # Nothing else can end the wait. Otherwise the target is one of those that could.
    call: RayTask | None = None  # The call that is waited for, if this is a wait for Ray.


class Chains(NamedTuple):
    """Where some waits end."""

    ends: list[Node]  # The gravest that were found. Empty if none is grave enough.
    severity: Severity
    came_from: dict[Node, Node]

    def path_to(self, node: Node) -> list[Node]:
        """Those who wait for the node, the nearest first."""
        path = {node: None}
        while (node := self.came_from.get(node, node)) not in path:
            path[node] = None
        return list(path)[1:]


class Graph:
    def __init__(self, processes: list[Seen], tasks: list[RayTask]) -> None:
        self.processes = processes
        self.ray = RayCalls(processes, tasks)
        self._by_pid: dict[tuple[str, int], Seen] = {}
        self._children: dict[Seen, list[Seen]] = {}
        self._parents: dict[Seen, Seen] = {}
        self._find_relatives()
        self.roots = {process: self._roots_of(process) for process in processes}  # Where each one's work starts.
        self.edges: dict[Node, list[Edge]] = {}
        self.causes: dict[Node, list[str]] = {}  # Sentences on why a wait is hopeless.
        self._add_edges()
        self._progress = self._find_progress()

    def tops(self) -> list[Seen]:
        """The processes that do the job's own work, and not that of a parent which waits for them."""
        return [
            process
            for process in self.processes
            if process.role != node_agent.LAUNCHER and not self._is_helper(process)
        ]

    def worker_behind(self, node: Node) -> Node | None:
        """The node that makes progress, if this one does or waits for one that does."""
        return self._progress.get(node)

    def severity_of(self, node: Node) -> Severity:
        return min(node.severity, Severity.HOPELESS) if node in self.causes else node.severity

    def deadlocks(self) -> list[list[Node]]:
        certain = {node: [edge.target for edge in edges if edge.is_certain] for node, edges in self.edges.items()}
        return circles.find_all({node: targets for node, targets in certain.items() if targets})

    def follow(self, limits: dict[Node, Severity]) -> Chains:
        """Follow the waits from these nodes. Each has the mildest severity that counts as a fault behind it."""
        came_from: dict[Node, Node] = {}
        seen: set[Node] = set()
        found: dict[Severity, list[Node]] = {}
        for limit in sorted(set(limits.values()), reverse=True):
            starts = [node for node in limits if limits[node] is limit and node not in seen]
            reached = self._reach(starts, seen, came_from)
            stuck = [node for node in reached if node not in self._progress and not node.is_idle]
            for node in stuck:
                if (node in self.causes or not self.edges[node]) and self.severity_of(node) <= limit:
                    found.setdefault(self.severity_of(node), []).append(node)
            if limit >= Severity.BLOCKED:
                for circle in self._closed_circles(stuck):
                    found.setdefault(Severity.BLOCKED, []).extend(circle)
        gravest = min(found, default=Severity.UNCLEAR)
        return Chains(found.get(gravest, []), gravest, came_from)

    def _reach(self, starts: list[Node], seen: set[Node], came_from: dict[Node, Node]) -> list[Node]:
        seen.update(starts)
        reached = list(starts)
        for node in reached:
            for edge in self.edges[node]:
                came_from.setdefault(edge.target, node)
                if edge.target not in seen:
                    seen.add(edge.target)
                    reached.append(edge.target)
        return reached

    def _closed_circles(self, stuck: list[Node]) -> list[list[Node]]:
        """The circles among these from which no wait leads out."""
        inside = set(stuck)
        ways_out = []
        for node in stuck:
            targets = {edge.target for edge in self.edges[node]}
            if not targets or targets - inside:
                ways_out.append(node)
        closed = inside - self._waiting_for(ways_out, stuck).keys()
        return circles.find_all({node: [edge.target for edge in self.edges[node]] for node in stuck if node in closed})

    def _waiting_for(self, targets: Iterable[Node], among: Iterable[Node]) -> dict[Node, Node]:
        """The targets, and each node that waits for one through any chain, with that target."""
        waiters: dict[Node, list[Node]] = {}
        for node in among:
            for edge in self.edges[node]:
                waiters.setdefault(edge.target, []).append(node)
        found = {target: target for target in targets}
        queue = deque(found)
        while queue:
            target = queue.popleft()
            for node in waiters.get(target, ()):
                if node not in found:
                    found[node] = found[target]
                    queue.append(node)
        return found

    def _find_progress(self) -> dict[Node, Node]:
        working = [node for node in self.edges if node.evidence or self._is_helped(node)]
        found = self._waiting_for(working, self.edges)
        return {node: worker if worker.evidence else self._helper_of(worker) for node, worker in found.items()}

    def _is_helped(self, node: Node) -> bool:
        """Whether work that no edge leads to may well be what this thread waits for."""
        if not isinstance(node, SeenThread) or node.is_idle or any(edge.is_certain for edge in self.edges[node]):
            return False
        if node.severity is Severity.FROZEN or node.kind in (Kind.COLLECTIVE, Kind.RAY):
            return False
        if node.kind is Kind.DEVICE:  # NCCL's threads spin, and a loader works ahead.
            return node.process.sample.has_busy_native_thread and node.wait is not None and not node.facts.busy
        if node.process.sample.has_busy_native_thread or self._hard_worker_in(node.process):
            return True
        watches_a_flag = node.polls and node.facts.loop is not None and not node.facts.loop.target
        return watches_a_flag and any(other.evidence for other in node.process.users_threads)

    def _helper_of(self, node: Node) -> Node:
        moving = (thread for thread in node.process.users_threads if thread.evidence)
        return self._hard_worker_in(node.process) or next(moving, node)

    def _hard_worker_in(self, process: Seen) -> Node | None:
        """A thread or a descendant of the process that computes, or moves bytes."""
        # A process that was sampled speaks for itself. To the kernel, its answering us looks like work.
        sampled = [self._by_pid.get((process.entry.host, program.facts.pid)) for program in process.programs]
        nodes: list[Node] = [*process.threads]
        for program, descendant in zip(process.programs, sampled):
            nodes += descendant.threads if descendant and descendant.threads else [program]
        return next((node for node in nodes if node.evidence is Evidence.HEAVY), None)

    def _find_relatives(self) -> None:
        by_id = {process.entry.process: process for process in self.processes}
        for process in self.processes:
            entry = process.entry
            for pid in (entry.pid, int(entry.labels.get(node_agent.OWN_PID, entry.pid))):
                self._by_pid[entry.host, pid] = process
        for process in self.processes:
            if (parent := by_id.get(process.entry.labels.get(node_agent.PARENT, ""))) is not None:
                self._parents[process] = parent
        for process in self.processes:  # With no node agent, only the parent knows.
            for program in process.sample.programs:
                if not program.parent and (child := self._by_pid.get((process.entry.host, program.pid))):
                    self._parents.setdefault(child, process)
        for child, parent in self._parents.items():
            self._children.setdefault(parent, []).append(child)

    def _is_helper(self, process: Seen) -> bool:
        parent = self._parents.get(process)
        if parent is None or parent.main is None or parent.role == node_agent.LAUNCHER or process.is_ray_worker:
            return False
        return process.role == node_agent.CHILD or process.entry.rank is None

    def _roots_of(self, process: Seen) -> list[Node]:
        if process.main is None:
            return [] if process.has_ended else [process]
        if not process.is_ray_worker:
            return [process.main]
        calls: list[Node] = [thread for thread in process.threads if thread.facts.call]
        if calls or not self.ray.has_task(process):
            return calls
        threads: list[Node] = [thread for thread in process.users_threads if not thread.facts.coroutines]
        if not threads:  # From outside, all that shows of an async actor's call is the event loop.
            loops: list[Node] = [thread for thread in process.threads if thread.kind is Kind.EVENT_LOOP]
            return loops or [process.main]
        return [process.main] if process.main is process.threads[0] else threads

    def _add_edges(self) -> None:
        for process in self.processes:
            nodes: list[Node] = [*process.threads, *process.programs] if process.threads else [process]
            for node in nodes:
                is_waiting = not (node.evidence or node.is_idle or node.severity is Severity.FROZEN)
                found = list(self._edges_of(node)) if is_waiting else []
                self.edges[node] = [edge for edge in found if not edge.target.is_idle]
                if is_waiting and isinstance(node, SeenThread):
                    targets = [edge.target for edge in found]
                    if sentences := causes.of(node, targets, is_certain=any(edge.is_certain for edge in found)):
                        self.causes[node] = sentences

    def _edges_of(self, node: Node) -> Iterator[Edge]:
        process = node.process
        if isinstance(node, SeenProgram):
            yield from self._to_peers(node, node.facts.peers)
            if node.facts.wait.startswith("waits for a child"):
                children = [other.facts.pid for other in process.programs if other.facts.parent == node.facts.pid]
                yield from self._to_pids(process, children)
        elif isinstance(node, SeenThread) and node.kind is Kind.RAY:
            yield from self._by_kind(node)
            if node.facts.shared_with:  # Ray Data's threads pass batches on. What counts is the one that waits for Ray.
                fetchers = [
                    thread for thread in process.threads if thread.kind is Kind.RAY and not thread.has_users_code
                ]
                yield from (Edge(thread, is_certain=False) for thread in fetchers if thread is not node)
        elif isinstance(node, SeenThread):
            known = [
                *self._to_threads(node),
                *self._to_pids(process, node.facts.children),
                *self._to_peers(node, node.facts.peers),
            ]
            yield from known or self._by_kind(node)

    def _to_threads(self, node: SeenThread) -> Iterator[Edge]:
        threads, facts = node.process.threads, node.facts
        for index in facts.waits_for:
            if threads[index] is not node:
                yield Edge(threads[index], is_certain=not facts.ran or node.kind is not None)
            elif not facts.coroutines and len(threads) == 1:  # With others, one of those may release its lock.
                yield Edge(node, is_certain=True)
        if node.kind is not Kind.RELATIVE:
            yield from (Edge(threads[index], is_certain=False) for index in facts.shared_with)

    def _to_pids(self, process: Seen, pids: Iterable[int], *, is_certain: bool = True) -> Iterator[Edge]:
        programs = {program.facts.pid: program for program in process.programs}
        for pid in pids:
            if (other := self._by_pid.get((process.entry.host, pid))) is not None:
                yield from (Edge(root, is_certain) for root in self.roots[other])
            elif pid in programs:
                yield Edge(programs[pid], is_certain)

    def _to_peers(self, node: Node, pids: list[int]) -> Iterator[Edge]:
        """Any thread of a process at a pipe's other end, or with a file's lock, could end the wait."""
        process, is_thread = node.process, isinstance(node, SeenThread)
        others = [pid for pid in pids if not (is_thread and self._by_pid.get((process.entry.host, pid)) is process)]
        for pid in others or pids:
            peer = self._by_pid.get((process.entry.host, pid))
            if peer is None or not peer.users_threads:
                yield from self._to_pids(process, [pid], is_certain=len(others) == 1)
            else:
                threads = [thread for thread in peer.users_threads if thread is not node]
                yield from (Edge(thread, len(others) == len(threads) == 1) for thread in threads)

    def _by_kind(self, node: SeenThread) -> Iterator[Edge]:
        """Where nothing says exactly whom a thread waits for, its kind of wait says who it could be."""
        process, kind = node.process, node.kind
        others = [thread for thread in process.users_threads if thread is not node]
        children = [program.facts.pid for program in process.programs if not program.facts.parent]
        workers = [root for child in self._children.get(process, ()) for root in self.roots[child]]
        targets: list[Node] = []
        if kind is Kind.RAY:
            for root, call, is_certain in self.ray.awaited_by(process, self.roots):
                yield Edge(root, is_certain, call)
        elif kind is Kind.EVENT_LOOP:
            targets += [thread for thread in others if thread.facts.coroutines]
        elif kind is Kind.ALL_THREADS or (node.sleeps_for_ever and node in self.roots[process]):
            targets += [*others, *workers]
        elif kind is Kind.WORKERS:
            targets += workers or [thread for thread in process.threads if thread is not node and thread.has_users_code]
        elif kind is Kind.CHILD:
            targets += workers
            listed = {child.entry.pid for child in self._children.get(process, ())}
            yield from self._to_pids(process, set(children) - listed, is_certain=False)
        elif kind is Kind.RELATIVE:
            parent = self._parents.get(process)
            relatives = [parent, *self._children[parent]] if parent and self._is_helper(process) else []
            targets += workers + [root for other in relatives if other is not process for root in self.roots[other]]
            targets += [process.threads[index] for index in node.facts.shared_with]
        elif kind is Kind.THREAD and not process.sample.from_inside:
            targets += others + workers
        elif node.is_waiting_for_a_future:  # Its pool may have processes, or its loop an executor.
            targets += workers + [thread for thread in others if thread.pool]
            if node.facts.coroutines:
                calls = self.ray.awaited_by(process, self.roots)
                yield from (Edge(root, False, call) for root, call, _ in calls if call)
        yield from (Edge(target, is_certain=False) for target in targets)
