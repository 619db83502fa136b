"""What `info` says at a group's prompt of a tensor or a module whose shards lie on several ranks."""

from __future__ import annotations

import math

from ....common import parameter_table, shards
from ....common.parameter_table import Parameter
from ....common.shards import Measured
from ....protocol.ls_entry import Entry
from ....protocol.messages import Measurements
from .answers import RankLabels

Held = list[tuple[Entry, Measured]]  # One tensor, as each rank has it.


def render(answers: list[tuple[Entry, Measurements]], rank_labels: RankLabels) -> list[str]:
    """One text for each job of which several ranks have answered."""
    by_job: dict[tuple[str, str], list[tuple[Entry, Measurements]]] = {}
    for entry, answer in answers:
        by_job.setdefault((entry.job, answer.module), []).append((entry, answer))
    return [_of_job(module, of_job, rank_labels) for (_, module), of_job in by_job.items() if len(of_job) > 1]


def _of_job(module: str, answers: list[tuple[Entry, Measurements]], rank_labels: RankLabels) -> str:
    tensors: dict[tuple[str, bool], Held] = {}
    for entry, answer in answers:
        for tensor in answer.tensors:
            tensors.setdefault((tensor.name, tensor.is_gradient), []).append((entry, tensor))
    ranks = rank_labels([entry for entry, _ in answers])
    if not module:
        return _of_tensor(next(iter(tensors.values())), ranks, rank_labels)
    parameters = []
    for (name, is_gradient), held in tensors.items():
        if not is_gradient:
            first = held[0][1]
            gradients = [part for _, part in tensors.get((name, True), ())]
            values = shards.join([part for _, part in held])
            gradient = shards.join(gradients) if gradients else None
            parameters.append(Parameter(name, tuple(first.shape), first.is_trained, values, bool(gradients), gradient))
    head, _, rows = parameter_table.render(module, parameters, []).partition("\n")
    text = f"{head}, from the shards of {ranks}\n{rows}"
    if any(parameter.values is None for parameter in parameters):
        text += (
            "\n  Shards that are unreduced, or whose replicas differ, are not read as one; `diff` compares replicas."
        )
    return text


def _of_tensor(held: Held, ranks: str, rank_labels: RankLabels) -> str:
    shape = held[0][1].shape
    known = shards.join([part for _, part in held])
    if known is None:
        return "These shards cannot be joined: they are unreduced or unplaced, or replicas differ, which `diff` shows."
    size = math.prod(shape)
    extent = "The whole tensor" if known.seen == size else f"{known.seen:,} of its {size:,} elements"
    lines = [f"{extent}, from {ranks}: shape={tuple(shape)} {known}"]
    nans = [(part.first_nan, entry) for entry, part in held if part.first_nan is not None]
    infs = [(part.first_inf, entry) for entry, part in held if part.first_inf is not None]
    for name, found in (("NaN", nans), ("Inf", infs)):
        if found:
            first = min(place for place, _ in found)
            holders = rank_labels([entry for _, entry in found])
            lines.append(f"  First {name} at {first}; {name}s are on {holders}")
    return "\n".join(lines)
