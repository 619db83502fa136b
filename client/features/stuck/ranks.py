"""Verdicts on ranks that wait for each other in a call that has not ended."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ....common.formats import format_duration, format_ranks, name_ranks, parse_ranks
from ....common.known_waits import Kind
from ....protocol.collective import Collective
from ....protocol.features.stuck import collectives
from ....protocol.features.stuck.collectives import DEFAULT_GROUP, CollectiveWait, ranks_that
from ...core.formatting import families
from ...core.processes.coverage import Coverage
from . import chains, history, wording
from .graph import Graph
from .seen import Node, Seen, SeenThread, Severity
from .verdict import Diagnosis, straggler

_SET_UP = ("init_process_group", "new_group")  # These wake now and then while they wait.
_STUCK = "is stuck in a collective."
_FOR_THE_GPU = "a call that needs its GPU"
World = dict[int, Seen]  # The ranks that meet each other.


def worlds_of(processes: list[Seen]) -> list[World]:
    alike: dict[tuple[str, ...], dict[int, list[Seen]]] = {}
    for process in processes:
        if process.entry.rank is not None and not process.role and not process.has_ended:
            alike.setdefault(families.world_of(process.entry), {}).setdefault(process.entry.rank, []).append(process)
    worlds = []
    for by_rank in alike.values():
        # Where no node agent has told a rank from its children, the rank is the one that takes part in collectives.
        sure = {rank: list(filter(_takes_part, found)) or found[:1] for rank, found in by_rank.items()}
        if all(len(found) == 1 for found in sure.values()):
            worlds.append({rank: found[0] for rank, found in sure.items()})
    return worlds


def stuck(worlds: list[World], graph: Graph, coverage: Coverage) -> Diagnosis | None:
    found = (_stuck(world, waits, graph, coverage) for world in worlds if (waits := _waits(world)))
    return min(found, key=lambda diagnosis: not diagnosis.suspects, default=None) or _stuck_without_ranks(graph)


def _stuck(world: World, waits: dict[int, list[Collective]], graph: Graph, coverage: Coverage) -> Diagnosis:
    threads = {rank: thread for rank in waits if (thread := waiting_thread(world[rank]))}
    lines = {rank: wording.at(thread.place).removeprefix("at ") for rank, thread in threads.items()}
    found = collectives.explain(waits, lines)
    explanation = _exception_in_some(threads, found) or history.explain(world, waits) or _test_of_rank(threads, found)
    causes, odd = explanation or (found.causes, found.odd)
    if explanation:
        found.sentences.extend(found.causes[:1])
    gone = found.absent - world.keys()
    if dead := gone - coverage.out_of_reach(gone, [process.entry for process in world.values()]):
        causes.append(f"{ranks_that(dead, 'has', 'have')} died, or never started.")
    late = {rank: world[rank] for rank in sorted(found.absent & world.keys()) if world[rank].main}
    suspects = [world[rank] for rank in sorted(odd)]
    if late and not (causes or gone) and (diagnosis := _only_late(late, waits, found.sentences, graph)):
        return diagnosis
    if late and not explanation:
        behind = graph.follow({root: Severity.UNCLEAR for process in late.values() for root in graph.roots[process]})
        why = chains.explain(graph, behind) if behind.ends else wording.sentences_on(mains(late))
        causes += [f"{ranks_that(late, 'has', 'have')} not arrived.", *why]
        suspects += [*late.values(), *chains.suspects_of(behind.ends)]
    if not (causes or found.absent):
        if all(_has_unknown_peer(call) for calls in waits.values() for call in calls):
            suspects = [world[rank] for rank in waits]
            causes = ["No rank has made the matching call."]
            others = {rank: world[rank] for rank in world.keys() - waits.keys()}
            found.sentences.extend(wording.sentences_on(mains(others)))
        else:
            suspects = _on_other_lines(world, lines)
            causes = ["Every rank has arrived, and the call does not end."]
    return Diagnosis("collective", _STUCK, causes + found.sentences, suspects)


def _exception_in_some(threads: dict[int, SeenThread], found: CollectiveWait) -> history.Explanation | None:
    failed = {rank: thread for rank, thread in threads.items() if thread.facts.handling}
    if failed and (len(failed) < len(threads) or found.absent):
        return wording.on_exceptions(failed.values()), set(failed)
    return None


def _test_of_rank(threads: dict[int, SeenThread], found: CollectiveWait) -> history.Explanation | None:
    tests = {rank: thread.facts.rank_test for rank, thread in threads.items() if thread.facts.rank_test}
    apart = {rank for rank in tests if rank in found.odd or not found.odd}
    if 0 < len(apart) <= len(threads) / 2 and len(tests) < len(threads) and found.causes:
        return [f"Only {name_ranks(format_ranks(apart))} made this call, under {tests[min(apart)]}."], apart
    return None


def _has_unknown_peer(call: Collective) -> bool:
    return call.is_pairwise and not (call.sends_to or call.receives_from)


def _only_late(late: World, waits: dict[int, list[Collective]], on_waits: list[str], graph: Graph) -> Diagnosis | None:
    """The verdict if the ranks that have not arrived are on their way."""
    workers = [next(filter(None, map(graph.worker_behind, graph.roots[process])), None) for process in late.values()]
    at_work = [worker for worker in workers if worker is not None]
    calls = [call for found in waits.values() for call in found]
    usual = max(call.usual_gap for call in calls)
    not_arrived = f"{ranks_that(late, 'has', 'have')} not arrived"
    if len(at_work) == len(late):
        lead = f"{not_arrived}, but {'is' if len(late) == 1 else 'are'} at work."
        sentences = [lead, *wording.sentences_on(at_work), *on_waits]
        is_saving = all(isinstance(worker, SeenThread) and worker.facts.moves_bytes for worker in at_work)
        if is_saving:
            return Diagnosis("healthy", "looks healthy.", sentences, [])
        return straggler(sentences, list(late.values()))
    sentences = [f"{not_arrived}.", *wording.sentences_on(mains(late)), *on_waits]
    if 0 < max(call.waited for call in calls) <= 1.5 * usual:
        sentences.append(f"Waits of {format_duration(usual)} have ended several times before.")
    elif not all(map(_will_soon_wake, late.values())):
        return None
    return straggler(sentences, list(late.values()))


def _will_soon_wake(process: Seen) -> bool:
    main = process.main
    return main is not None and main.facts.is_short_sleep and not (main.facts.ran or main.polls)


def _stuck_without_ranks(graph: Graph) -> Diagnosis | None:
    """The verdict where ranks are unknown. One given only to `init_process_group` cannot be read from outside."""
    waiting = {
        process: thread
        for process in graph.processes
        if (thread := process.in_collective) and not thread.facts.ran and process.entry.rank is None
    }
    if not waiting:
        return None
    names = {process.entry.name for process in waiting}
    alike = [process for process in graph.processes if process.entry.name in names and process not in waiting]
    mains = [process.main for process in alike if process.main]
    others = [main for main in mains if not main.is_idle and main.kind is not Kind.CHILD]
    sentences = [*wording.sentences_on(others), *wording.sentences_on(waiting.values())]
    suspects = [thread.process for thread in others]
    return Diagnosis("collective", _STUCK, [*sentences, "Their ranks could not be told from outside."], suspects)


def out_of_reach(worlds: list[World], coverage: Coverage) -> list[str]:
    """A sentence for each world of which some ranks may be on hosts that were not seen."""
    sentences = []
    for world in worlds:
        peers = [process.entry for process in world.values()]
        groups = {call.members for process in world.values() for call in process.sample.collectives if call.members}
        wanted = {rank for members in groups for span in parse_ranks(members) for rank in span}
        wanted.update(range(max(peer.world or 0 for peer in peers)))
        if missing := coverage.out_of_reach(wanted, peers):
            sentences.append(f"Only {coverage.describe(missing, len(wanted | world.keys()), peers)}.")
    return sentences


def mains(world: World) -> Iterator[Node]:
    for _, process in sorted(world.items()):
        yield next((thread for thread in process.threads if thread.holds_gil), process.main or process)


def _takes_part(process: Seen) -> bool:
    return bool(process.sample.collectives or process.in_collective)


def waiting_thread(process: Seen) -> SeenThread | None:
    return process.in_collective or process.main


def _waits(world: World) -> dict[int, list[Collective]]:
    """Each rank's waits, from the flight recorders; or from the stacks of all, if any wait shows only in a stack."""
    size = max(max(world) + 1, *(process.entry.world or 0 for process in world.values()))
    everyone = format_ranks(range(size))
    recorded, ops, for_gpus = {}, {}, {}
    for rank, process in world.items():
        calls, thread = process.sample.collectives, waiting_thread(process)
        if thread is None or any(call.has_moved for call in calls):
            continue
        if found := [call for call in calls if not call.is_done and not _works_beside(call, thread)]:
            recorded[rank] = [replace(call, members=everyone) if call.op in _SET_UP else call for call in found]
            ops[rank] = found[0].op
        if thread.evidence:
            continue
        if thread.wait is not None and thread.kind is Kind.COLLECTIVE:
            if not thread.facts.ran or thread.wait.functions in _SET_UP:
                ops[rank] = thread.wait.functions
        elif thread.kind is Kind.DEVICE and not thread.is_in_backward_pass and not any(call.op for call in calls):
            for_gpus[rank] = _FOR_THE_GPU
    if ops.keys() == recorded.keys() and (ops or len(for_gpus) in (0, len(world))):
        return recorded
    # A stack does not say who the other rank of a send or a recv is.
    return {
        rank: [Collective(DEFAULT_GROUP, "" if op.startswith(("send", "recv")) else everyone, op=op)]
        for rank, op in (ops or for_gpus).items()
    }


def _works_beside(call: Collective, thread: SeenThread) -> bool:
    """Whether the rank works while the call is pending, so that the call is an asynchronous one.

    Only on a GPU does a thread spin while it waits, and that on one line.
    """
    if not thread.evidence or thread.kind is Kind.COLLECTIVE:
        return False
    return call.back_end == "gloo" or not thread.is_on_one_line or bool(thread.news)


def _on_other_lines(world: World, lines: dict[int, str]) -> list[Seen]:
    usual = Counter(lines.values()).most_common(1)[0][0] if lines else ""
    return [world[rank] for rank, line in sorted(lines.items()) if line != usual]
