"""What grows in a job, why, and whether it will soon reach a limit. Nothing here does I/O."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence

from ....common.formats import count, format_duration, format_size
from ....common.memory import causes, tables
from ....common.memory.causes import rate
from ....common.memory.growth import LEAST_RISE
from ....common.memory.report import HOST, OBJECT_STORE, Device, Holder
from ....protocol.ls_entry import Entry
from .measured import Measured, name_of

# A limit is near if the time left is under half the process's age, but within these seconds. So a job that has only
# begun to load its data is not accused of a leak.
_ALWAYS_NEAR, _NEVER_NEAR = 60.0, 3600.0
_WARM_UP_SECONDS = 120.0
_LEAST_SHARE_EXPLAINED = 0.25  # Of a process's growth, for a holder to be named as its cause.
_LARGEST_SWING = 0.15  # Of the PSS. With torch, malloc's heap rises for seconds by a tenth, and falls again.
_MANY_OBJECTS = 50_000
_FULL = 0.9
_NO_VARIABLE = (
    "No variable of yours accounts for that. A library's own globals, C code or the allocator may hold it, "
    "or a step may take longer than the sample."
)
_PARTLY_READ = "No variable was seen to grow, but some could be read only in part."
_PROCESS_STEADY = "The process as a whole showed no steady growth, so this may use memory that was freed before."
_COPYING = (
    "Reading a Python object changes its reference count, so each worker copies the page that it is on. "
    "Keep such data in a numpy array, an Arrow table or a tensor."
)


@dataclasses.dataclass
class Finding:
    """One thing that grows, in one process or in several alike. The figures are those of the first."""

    processes: list[Measured]
    topic: tuple[str, ...]  # Equal in the findings of like processes.
    rate: float
    fact: str  # What follows "In rank 2,".
    reason: str = ""
    holder: Holder | None = None
    seconds_left: float | None = None
    limit: str = ""  # What it will reach then.
    may_stop: bool = False  # There is a sign that it will stop before that.

    @property
    def is_near(self) -> bool:
        if self.seconds_left is None or self.may_stop:
            return False
        return self.seconds_left < min(max(_ALWAYS_NEAR, self.processes[0].report.age / 2), _NEVER_NEAR)

    def sentences(self) -> list[str]:
        first = self.processes[0]
        who = name_of(self.processes)
        found = [f"In {'each of ' if len(self.processes) > 1 else ''}{who}, {self.fact}.", self.reason]
        if self.seconds_left is not None and not self.may_stop:
            found.append(f"At this rate, {self.limit} is reached in {format_duration(self.seconds_left)}.")
        is_mistake = self.holder is not None and causes.mistake_in(self.holder)
        if first.report.age < _WARM_UP_SECONDS and not (
            self.is_near or self.may_stop or is_mistake or self.topic[0] == "copying"
        ):
            found.append(f"It began {format_duration(first.report.age)} ago, so it may still be warming up.")
        return [sentence for sentence in found if sentence]


@dataclasses.dataclass
class Outlook:
    processes: list[Measured]
    findings: list[Finding]  # The gravest first.
    seconds: float

    @property
    def headline(self) -> str:
        """What follows the job's name."""
        if not self.findings:
            return f"shows no steady growth in {self.seconds:g}s."
        first = self.findings[0]
        if first.is_near:
            return "is running out of memory."
        return "grows, but may well stop." if all(finding.may_stop for finding in self.findings) else "grows."

    @property
    def lead(self) -> list[str]:
        return self.findings[0].sentences() if self.findings else []

    @property
    def at_fault(self) -> list[Entry]:
        near = [finding for finding in self.findings if finding.is_near]
        return [process.entry for finding in near for process in finding.processes]


def judge(processes: list[Measured], seconds: float) -> Outlook:
    found = [finding for process in processes for finding in _of_process(process, seconds)]
    found += _of_shared_memory(processes)
    alike: dict[object, Finding] = {}
    for finding in sorted(found, key=_gravity):
        first = alike.setdefault((finding.topic, finding.processes[0].family, finding.is_near), finding)
        if first is not finding:
            first.processes += finding.processes
    return Outlook(processes, list(alike.values()), seconds)


def needs_second_sample(processes: Sequence[Measured], seconds: float) -> bool:
    """Whether all the growth that was seen could be the allocator's swings."""
    growing = [process for process in processes if process.report.growth.is_steady]
    return bool(growing) and all(_may_be_a_swing(process, seconds) for process in growing)


def drop_swings(processes: Sequence[Measured], earlier: Sequence[Measured], seconds: float) -> None:
    """A rise that could be a swing counts only if the earlier sample had one too."""
    rose = {process.entry.process for process in earlier if process.report.growth.is_steady}
    for process in processes:
        if process.entry.process not in rose and _may_be_a_swing(process, seconds):
            growth = dataclasses.replace(process.report.growth, is_steady=False)
            process.report = dataclasses.replace(process.report, growth=growth)


def _may_be_a_swing(process: Measured, seconds: float) -> bool:
    found = process.report
    return _of_host(process).holder is None and found.growth.per_second * seconds < _LARGEST_SWING * found.pss


def _gravity(finding: Finding) -> tuple[bool, bool, bool, float]:
    return not finding.is_near, finding.may_stop, finding.holder is None, -finding.rate


def _of_process(process: Measured, seconds: float) -> Iterator[Finding]:
    found = process.report
    in_store = _fastest(process, OBJECT_STORE, LEAST_RISE / seconds)
    if in_store is not None:
        yield _of_holder(process, in_store, math.inf)
    # Writing to Ray's object store makes its pages this process's too.
    if found.growth.steady_rate > 2 * (in_store.growth_per_second if in_store else 0):
        yield _with_limit(_of_host(process))
    elif (on_host := _fastest(process, HOST, LEAST_RISE / seconds)) is not None:
        finding = _of_holder(process, on_host, process.room)
        finding.reason = f"{finding.reason} {_PROCESS_STEADY}".lstrip()
        finding.may_stop = not causes.mistake_in(on_host)
        yield finding
    if found.copying.is_steady:
        yield _with_limit(_of_copying(process))
    for device in found.devices:
        if device.growth.is_steady:
            yield _of_device(process, device)


def _fastest(process: Measured, place: str, least_rate: float) -> Holder | None:
    """The holder that grows most. A graph also keeps memory that cannot be counted, so any growth of one will do."""
    growing = [holder for holder in process.report.holders or () if holder.place == place and holder.growth_per_second]
    enough = [holder for holder in growing if holder.growth_per_second >= least_rate]
    candidates = enough or [holder for holder in growing if causes.mistake_in(holder)]
    return max(candidates, key=lambda holder: holder.growth_per_second, default=None)


def _of_holder(process: Measured, holder: Holder, room: float) -> Finding:
    fact, reason = causes.statement(holder), causes.why_it_grows(holder)
    finding = Finding([process], (holder.place, holder.path), holder.growth_per_second, fact, reason, holder)
    finding.may_stop = holder.room is not None and holder.room < room
    return finding


def _of_host(process: Measured) -> Finding:
    found = process.report
    growth = found.growth.per_second
    explained = sum(holder.growth_per_second for holder in found.holders or () if holder.place == HOST)
    least = 0.0 if explained >= _LEAST_SHARE_EXPLAINED * growth else math.inf
    if (holder := _fastest(process, HOST, least)) is not None:
        finding = _of_holder(process, holder, process.room)
        if holder.growth_per_second < growth / 2:
            finding.fact += f", of the {rate(growth)} by which the process grows"
        finding.rate = growth
        return finding
    finding = Finding([process], (HOST,), growth, f"memory grows by {rate(growth)}, and is at {format_size(found.pss)}")
    if found.holders is not None:
        finding.reason = _PARTLY_READ if any(holder.is_partial for holder in found.holders) else _NO_VARIABLE
    if found.growth.is_below_peak:
        finding.reason, finding.may_stop = "It has been higher before, so this may be part of a longer swing.", True
    return finding


def _with_limit(finding: Finding) -> Finding:
    process = finding.processes[0]
    if process.limit is not None:
        finding.seconds_left = process.seconds_left
        finding.limit = f"{tables.name_of(process.limit)} ({format_size(process.limit.bytes)})"
    return finding


def _of_copying(process: Measured) -> Finding:
    copying = process.report.copying.per_second
    finding = Finding([process], ("copying",), copying, f"the parent's pages are copied at {rate(copying)}", _COPYING)
    holder = max(process.report.holders or (), key=lambda holder: holder.objects, default=None)
    if holder is not None and holder.objects >= _MANY_OBJECTS:
        finding.holder = holder
        objects = f"about {round(holder.objects, -4):,} Python objects"
        finding.fact += f", and `{holder.path}` has {objects} in {format_size(holder.bytes)}"
    return finding


def _of_device(process: Measured, device: Device) -> Finding:
    growth, room = device.growth.per_second, device.total - device.allocated
    if (holder := _fastest(process, device.name, _LEAST_SHARE_EXPLAINED * growth)) is not None:
        finding = _of_holder(process, holder, room)
        finding.topic = "device", holder.path
    else:
        fact = f"what is allocated on {device.name} grows by {rate(growth)}, and is at {format_size(device.allocated)}"
        finding = Finding([process], ("device",), growth, fact, may_stop=device.growth.is_below_peak)
    # A step needs what it took at its peak. An old peak, as from loading the model, says nothing of that.
    room = room if device.growth.is_below_peak else device.total - device.peak
    finding.seconds_left, finding.limit = room / growth, f"the GPU's size ({format_size(device.total)})"
    return finding


def _of_shared_memory(processes: Sequence[Measured]) -> Iterator[Finding]:
    """For each host, if /dev/shm is nearly full, or is being filled by this job or this user."""
    by_host: dict[str, list[Measured]] = {}
    for process in processes:
        if process.report.shared_memory is not None:
            by_host.setdefault(process.entry.host, []).append(process)
    for host, members in by_host.items():
        keeping = [(holder, member) for member in members for holder in member.report.holders or ()]
        keeping = [pair for pair in keeping if pair[0].in_shared_memory and pair[0].growth_per_second]
        holder, process = max(keeping, key=lambda pair: pair[0].in_shared_memory, default=(None, members[0]))
        shared = process.report.shared_memory
        assert shared is not None
        growth = shared.growth.steady_rate
        if not (growth and (shared.are_files_new or holder or shared.used > _FULL * shared.bytes)):
            continue
        fact = f"/dev/shm on {host} has {format_size(shared.used)} in use, and fills by {rate(growth)}"
        finding = Finding([process], ("/dev/shm",), growth / 2 if holder else growth, fact, holder=holder)
        if holder is not None:
            finding.reason = f"`{holder.path}` keeps {format_size(holder.in_shared_memory)} there."
        elif shared.files:
            files = f"{count(shared.file_count, 'file')} of yours named {shared.files}"
            finding.reason = f"{format_size(shared.file_bytes)} of that is in {files}."
        finding.seconds_left = (shared.bytes - shared.used) / growth
        finding.limit = f"its size ({format_size(shared.bytes)})"
        is_other_nearer = process.seconds_left is not None and process.seconds_left < finding.seconds_left
        yield _with_limit(finding) if is_other_nearer else finding
