"""Reads what torch.distributed is waiting for: from its flight recorder, its groups, and the stacks.

These run on threads of ours, which must not be inside torch as Python ends. So they find nothing once that has begun.
"""

from __future__ import annotations

import contextlib
import json
import math
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from ....common.formats import format_ranks
from ...runtime import job, live_frames
from . import cuda_adapter, timeouts_adapter
from .timeouts_adapter import C10D
from .timeouts_adapter import process_groups as groups

if TYPE_CHECKING:
    from types import FrameType

    from ....protocol.collective import Collective

_RECORDERS = ("_dump_fr_trace_json", "_dump_nccl_trace_json")
PAIR_CALLS = ("send", "recv")  # How the names of those functions start.
_REPEATS = 3  # A gap counts as usual once there have been so many as long.
_RECENT = 500


class Unfinished(NamedTuple):
    collective: Collective
    time_out: float | None  # As torch has it, in seconds.

    @property
    def own_time_out(self) -> float:
        """What the job has asked for. It is shorter if the call has a grace."""
        group = timeouts_adapter.of_group(self.collective.group)
        if self.time_out is None or group is None:
            return self.time_out or math.inf
        return group.own_for(self.time_out)

    @property
    def has_grace(self) -> bool:
        return self.time_out is not None and self.own_time_out < self.time_out


def members_of(group: Any) -> str:
    return format_ranks(job.peek(C10D, "_world").pg_group_ranks.get(group, ()))


def store() -> Any:
    """The store that all ranks share. None if the rank that kept it has ended: torch would log that at length."""
    from ...runtime import job_sockets

    world = job.peek(C10D, "_world")
    shared: Any = world.pg_map[world.default_pg][1] if groups() and world.default_pg in world.pg_map else None
    inner = shared
    while hasattr(inner, "underlying_store"):
        inner = inner.underlying_store
    return shared if not hasattr(inner, "port") or job_sockets.is_connected_to(inner.port) else None


def progress() -> tuple[object, set[object]]:
    """A value that changes with every call, and a mark for each group that has a call under way.

    A mark stays the same until one of those calls ends. This is cheap, where reading the records is not.
    """
    numbers = []
    for group in groups().values():
        with contextlib.suppress(RuntimeError):  # Not every back end counts.
            numbers.append(group._get_sequence_number_for_group())
    counts = [
        (key, int(status["last_enqueued_collective"]), int(status["last_completed_collective"]))
        for dump in _dumps(includeCollectives=False)
        for key, status in dump.get("pg_status", {}).items()
    ]
    return (numbers, counts), {(key, ended) for key, begun, ended in counts if begun > ended}


def latest_calls() -> list[Collective]:
    return [call.collective for call in _read_latest_calls()]


def unfinished() -> list[Unfinished]:
    return [call for call in _read_latest_calls() if not call.collective.is_done]


def _read_latest_calls() -> list[Unfinished]:
    """For each group, its oldest call under way, or else its last."""
    from ....protocol.collective import Collective

    by_group: dict[str, list[dict[str, Any]]] = {name: [] for name in groups()}
    for dump in _dumps():
        for record in dump.get("entries", ()):
            by_group.get(record["process_group"][0], []).append(record)
    found = []
    now = time.clock_gettime(time.CLOCK_REALTIME)
    for name, group in groups().items():
        if records := by_group.get(name):
            record = next((entry for entry in records if not entry["retired"]), records[-1])
            back_end, _, op = record["profiling_name"].partition(":")
            inputs = (f"{kind}{sizes}" for kind, sizes in zip(record["input_dtypes"][:3], record["input_sizes"]))
            call = Collective(name, members_of(group), record["collective_seq_id"], op, ", ".join(inputs))
            call.is_done, call.usual_gap = record["retired"], _usual_gap(records)
            call.waited = 0 if call.is_done else round(max(0, now - record["time_created_ns"] / 1e9))
            time_out = record.get("timeout_ms")
            call.back_end = back_end
            found.append(Unfinished(call, time_out and time_out / 1000))
    return found


def _usual_gap(records: list[dict[str, Any]]) -> float:
    moments = [record["time_created_ns"] / 1e9 for record in records[-_RECENT:]]
    gaps = sorted((later - earlier for earlier, later in zip(moments, moments[1:])), reverse=True)
    return float(round(gaps[_REPEATS - 1])) if len(gaps) >= _REPEATS else 0.0


def _dumps(**options: bool) -> list[dict[str, Any]]:
    if not options:  # Reading the records queries their events.
        cuda_adapter.spare_graph_captures()
    recorders = (job.peek("torch._C._distributed_c10d", name) for name in _RECORDERS)
    return [json.loads(dump(**options)) for dump in recorders if dump is not None and groups()]


def calls_of(innermost: FrameType) -> list[FrameType]:
    """A thread's frames in torch.distributed's own functions, the one that the job has called first."""
    return [frame for frame in live_frames.outward(innermost) if frame.f_globals.get("__name__") == C10D][::-1]


def unrecorded(function: str, variables: dict[str, Any]) -> Unfinished:
    """A call of that function, with those variables. The recorder has none of gloo's send and recv, for one."""
    from ....protocol.collective import Collective

    default, known = job.peek(C10D, "_world").default_pg, groups()
    name = next((name for name, candidate in known.items() if candidate is (variables.get("group") or default)), None)
    call = Collective(timeouts_adapter.SET_UP, "", op=function, is_done=False)
    given = variables.get("timeout")
    time_out = given.total_seconds() if isinstance(given, job.peek(C10D, "timedelta")) else None
    if name is not None and "group" in variables:
        peer = next((variables[key] for key in ("src", "dst") if type(variables.get(key)) is int), None)
        is_pair = function in ("send", "recv") and peer is not None
        call.group, call.members = name, format_ranks([default.rank(), peer]) if is_pair else members_of(known[name])
        with contextlib.suppress(RuntimeError, AttributeError):
            back_end = known[name]._get_backend(job.peek("torch", "device")("cpu"))
            call.back_end = "" if getattr(variables.get("tensor"), "is_cuda", False) else back_end.name()
        if (group := timeouts_adapter.of_group(name)) is not None:
            # Only rank 0 counts the time-out of a monitored barrier. The others wait for it in a `recv`.
            is_receiving = function == "monitored_barrier" and known[name].rank() != 0
            is_gloos_pair = call.back_end == "gloo" and (is_receiving or function.startswith(PAIR_CALLS))
            time_out = group.at_creation if is_gloos_pair else time_out or group.given
    return Unfinished(call, time_out)
