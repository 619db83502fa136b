"""Verdicts on a job that makes progress, but slowly. `profile` judges alike, from many more looks."""

from __future__ import annotations

import statistics
from collections.abc import Iterable

from ....common import activities, imbalance
from ....common.activities import Activity
from ....protocol.features.stuck.collectives import ranks_that
from . import ranks, wording
from .graph import Graph
from .ranks import World
from .seen import Seen, SeenThread
from .verdict import Diagnosis, straggler


def slow_rank(worlds: list[World]) -> Diagnosis | None:
    for world in worlds:
        threads = {rank: thread for rank in sorted(world) if (thread := ranks.waiting_thread(world[rank]))}
        if not threads:
            continue
        shares = {rank: _share_waiting(thread) for rank, thread in threads.items()}
        in_pairs = statistics.fmean(_share_in(thread, Activity.POINT_TO_POINT) for thread in threads.values())
        is_pipeline = imbalance.is_pipeline(shares, in_pairs)
        late = {
            rank: world[rank] for rank in imbalance.stragglers(shares, _looks(world.values()), is_pipeline=is_pipeline)
        }
        waiting = shares.keys() - late.keys()
        do_end = any(threads[rank].facts.ran for rank in waiting)
        is_saving = any(thread.facts.moves_bytes for process in late.values() for thread in process.users_threads)
        if late and do_end and not is_saving:
            average = statistics.fmean(shares[rank] for rank in waiting)
            who = ranks_that(waiting, "spends", "spend")
            ending = f"Collectives do end, but {who.lower()} {average:.0%} of the time waiting in them."
            return straggler([*wording.sentences_on(ranks.mains(late)), ending], list(late.values()))
    return None


def starved(worlds: list[World], graph: Graph) -> Diagnosis | None:
    """For a job that is otherwise healthy."""
    alone = [[process] for process in graph.tops() if process.entry.rank is None and not process.is_ray_worker]
    for members in [*(list(world.values()) for world in worlds), *alone]:
        shares = {process: _share_loading(process.main) for process in members if process.main is not None}
        if shares and imbalance.is_starved(list(shares.values()), _looks(shares)):
            loading = {process: share for process, share in shares.items() if share >= imbalance.NOTABLE}
            mains = [process.main for process in loading if process.main is not None]
            spot = next(spot for spot in mains[0].facts.places if activities.is_loading(spot.frames))
            share = statistics.fmean(loading.values())
            lead = f"About {share:.0%} of its time goes to getting the next batch, {wording.at(spot)}."
            workers = [worker for main in mains if (worker := graph.worker_behind(main)) not in (None, main)]
            sentences = [lead, *wording.sentences_on(filter(None, workers))[:1]]
            return Diagnosis("starved", "is starved of data.", sentences, list(loading), "profile {job}")
    return None


def _looks(processes: Iterable[Seen]) -> float:
    return statistics.median_low(process.sample.looks for process in processes)


def _share_in(thread: SeenThread, *wanted: Activity, only_asleep: bool = False) -> float:
    places = [spot for spot in thread.facts.places if spot.asleep or not only_asleep]
    return sum(spot.share for spot in places if activities.of_stack(spot.frames, is_rank=True) in wanted)


def _share_waiting(thread: SeenThread) -> float:
    """DDP calls its collectives from C++, in the backward pass."""
    in_calls = _share_in(thread, Activity.COLLECTIVE, Activity.POINT_TO_POINT)
    return in_calls + _share_in(thread, Activity.BACKWARD, Activity.GPU_WAIT, only_asleep=True)


def _share_loading(thread: SeenThread) -> float:
    return sum(spot.share for spot in thread.facts.places if activities.is_loading(spot.frames))
