"""The stacks of the chosen processes: at one moment, or over some seconds."""

from __future__ import annotations

import dataclasses

from ....common.errors import BadInput
from ....common.formats import check_sample
from ....protocol import fold
from ....protocol.features.stuck.samples import SAMPLE, Sample
from ....protocol.messages import Group
from ....protocol.operations import STACKS, StacksOptions
from ....protocol.stacks import Thread
from ...core.processes.process_list import ProcessList


def take(process_list: ProcessList, *, with_locals: bool, native: bool, seconds: float) -> list[Group]:
    """The chosen processes' stacks. Each group's value is a JSON list of threads."""
    if not seconds:
        return process_list.look(STACKS, StacksOptions(with_locals), process_list.chosen(), native=native)
    check_sample(seconds)
    if with_locals:
        raise BadInput("--locals shows one moment, and --sample many; give only one of them")
    groups = process_list.look(SAMPLE, seconds, process_list.chosen(), native=native, seconds=seconds)
    return fold.fold(dataclasses.replace(group, value=group.value and _as_threads(group)) for group in groups)


def _as_threads(group: Group) -> str:
    sample = SAMPLE.result_of(group) or Sample([])
    threads = [
        Thread(
            thread.name,
            thread.paused,
            place.frames,
            0,
            place.holds_gil,
            place.share,
            thread.ran,
            thread.coroutines,
            thread.call,
        )
        for thread in sample.threads
        for place in thread.places
        if not (thread.coroutines and all(frame.library for frame in place.frames))
    ]
    return STACKS.write_result(threads)
