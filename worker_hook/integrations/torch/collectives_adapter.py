"""Reads what torch.distributed is waiting for: from its flight recorder, its groups, and the stacks.

These run on threads of ours, which must not be inside torch as Python ends. So they find nothing once that has begun.
"""

from __future__ import annotations

import _thread
import contextlib
import json
import math
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

from ....common.formats import format_ranks
from ...runtime import job, live_frames
from . import cuda_adapter, flight_records, timeouts_adapter, training_adapter
from .timeouts_adapter import C10D
from .timeouts_adapter import process_groups as groups

if TYPE_CHECKING:
    from types import FrameType

    from ....protocol.collective import Collective
    from .flight_records import Record

_RECORDERS = ("_dump_fr_trace_json", "_dump_nccl_trace_json")
PAIR_CALLS = ("send", "recv")  # How the names of those functions start.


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


def communicates(value: Any) -> bool:
    """Whether it is a module whose forward pass has collectives: under FSDP, or under DDP with buffers."""
    for module in value.modules() if training_adapter.is_module(value) else ():
        kinds = {kind.__name__ for kind in type(module).__mro__}
        syncs_buffers = "DistributedDataParallel" in kinds and module.broadcast_buffers and list(module.buffers())
        if syncs_buffers or kinds & {"FSDPModule", "FullyShardedDataParallel"}:
            return True
    return False


def collectives_begun() -> list[tuple[str, int, int]]:
    """Each group's name and size, and how many collectives this rank has begun in it."""
    found = []
    for name, group in groups().items():
        with contextlib.suppress(RuntimeError):  # Not every back end counts.
            found.append((name, group.size(), group._get_sequence_number_for_group()))
    return found


def progress() -> tuple[object, set[object]]:
    """A value that changes with every call, and a mark for each group that has a call under way.

    A mark stays the same until one of those calls ends. This is cheap, where reading the records is not.
    """
    numbers = [number for _, _, number in collectives_begun()]
    counts = [
        (key, int(status["last_enqueued_collective"]), int(status["last_completed_collective"]))
        for dump in _dumps(includeCollectives=False)
        for key, status in dump.get("pg_status", {}).items()
    ]
    # NCCL numbers sends and receives apart from collectives, so the last one begun may have the lower number.
    return (numbers, counts), {(key, ended) for key, begun, ended in counts if begun != ended}


def latest_calls() -> list[Collective]:
    return [call.collective for call in _read_latest_calls()]


def unfinished() -> list[Unfinished]:
    return [call for call in _read_latest_calls() if not call.collective.is_done]


def _read_latest_calls() -> list[Unfinished]:
    """For each group, its oldest call under way, or else its last. With no records, that has only a number."""
    from ....protocol.collective import Collective

    by_group: dict[str, list[Record]] = {name: [] for name in groups()}
    for dump in _dumps():
        for record in dump.get("entries", ()):
            by_group.get(record["process_group"][0], []).append(record)
    found = []
    for name, group in groups().items():
        call = Collective(name, members_of(group))
        time_out = None
        if records := by_group.get(name):
            ranks = list(job.peek(C10D, "_world").pg_group_ranks.get(group, ()))
            time_out = flight_records.fill_in(call, records, ranks, time.clock_gettime(time.CLOCK_REALTIME))
        else:
            with contextlib.suppress(RuntimeError):  # Not every back end counts.
                call.number = group._get_sequence_number_for_group()
        found.append(Unfinished(call, time_out))
    return found


def add_sites(calls: list[Collective], is_library: Callable[[str], bool]) -> None:
    """Fill in where this rank has made its calls in these groups. Only the dump that is a pickle has their stacks."""
    import pickle

    cuda_adapter.spare_graph_captures()
    for name in _RECORDERS:
        if (dump := job.peek("torch._C._distributed_c10d", name.removesuffix("_json"))) is not None:
            with _without_importing_inductor():
                records = pickle.loads(dump()).get("entries", ())
            for call in calls:
                of_group = [record for record in records if record["process_group"][0] == call.group]
                call.sites += flight_records.sites_in(of_group, is_library)


@contextlib.contextmanager
def _without_importing_inductor() -> Iterator[None]:
    """To name frames, torch looks for `torch._inductor`. That would import its whole compiler into the job."""
    names, reader = vars(sys.modules["torch"]), _thread.get_ident()
    import_lazily: Any = names.get("__getattr__")

    def refuse_for_the_reader(name: str) -> Any:
        if _thread.get_ident() == reader:
            raise AttributeError(name)
        return import_lazily(name)

    if import_lazily is None:
        yield
        return
    names["__getattr__"] = refuse_for_the_reader
    try:
        yield
    finally:
        if names.get("__getattr__") is refuse_for_the_reader:
            names["__getattr__"] = import_lazily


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
    if function == "new_group" and type(variables.get("ranks")) is list:
        call.inputs = f"ranks {format_ranks(rank for rank in variables['ranks'] if type(rank) is int)}"
    if function == "new_group" and not variables.get("use_local_synchronization"):
        call.groups_made = job.peek(C10D, "_world").group_count
    given = variables.get("timeout")
    time_out = given.total_seconds() if isinstance(given, job.peek(C10D, "timedelta")) else None
    if name is not None and "group" in variables:
        call.group, call.members = name, members_of(known[name])
        if function.startswith(PAIR_CALLS) and (peer := _peer_in(variables, known[name])) is not None:
            (call.sends_to if function.startswith("send") else call.receives_from).append(peer)
        with contextlib.suppress(RuntimeError, AttributeError):
            back_end = known[name]._get_backend(job.peek("torch", "device")("cpu"))
            call.back_end = "" if getattr(variables.get("tensor"), "is_cuda", False) else back_end.name()
        if (group := timeouts_adapter.of_group(name)) is not None:
            # Only rank 0 counts the time-out of a monitored barrier. The others wait for it in a `recv`.
            is_receiving = function == "monitored_barrier" and known[name].rank() != 0
            is_gloos_pair = call.back_end == "gloo" and (is_receiving or function.startswith(PAIR_CALLS))
            time_out = group.at_creation if is_gloos_pair else time_out or group.given
    return Unfinished(call, time_out)


def _peer_in(variables: dict[str, Any], group: Any) -> int | None:
    """The other rank of a send or a recv, as the whole job numbers it. None for a recv from any rank."""
    ranks = list(job.peek(C10D, "_world").pg_group_ranks.get(group, ()))
    for name in ("src", "dst"):
        if type(peer := variables.get(name)) is int:
            return peer
        if type(peer := variables.get(f"group_{name}")) is int and peer in range(len(ranks)):
            return int(ranks[peer])
    return None
