"""torch.distributed's time-outs: what the job has asked for in each group, and what torch has been given.

The two differ only while there is a grace, which is the time that a rank may be paused. Without one, the patches
here only take notes. No call reaches a collective that is already waiting, so a grace must come before the pause.
"""

from __future__ import annotations

import math
import os
import sys

from ...runtime import job, threads
from ...runtime.patching import Patch, WrappedCall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from datetime import timedelta
    from typing import Any

C10D = "torch.distributed.distributed_c10d"
SET_UP = ""  # Stands for a group's name while that group is being made.
_MAKE_A_GROUP = ("init_process_group", "_new_group_with_tag", "split_group")
_SET_A_TIME_OUT = ("_set_pg_timeout", "set_timeout", "ProcessGroup.set_timeout")
_MOST_REMEMBERED = 1000


class Group:
    """One group's time-outs, in seconds."""

    def __init__(self, own: float, given: float) -> None:
        self.own = own  # What the job has asked for.
        self.given = given  # What torch has for later calls.
        self.at_creation = given  # gloo's `send` and `recv` keep this one.
        self.shortest_call = math.inf  # Of the calls that had a time-out of their own.
        self.threads: set[str] = set()  # The threads that began as the group was made.
        self._own_by_given: dict[float, float] = {}  # The job's time-out, by each that torch has had for this group.
        self.note(own, given)

    def note(self, own: float, given: float) -> None:
        if len(self._own_by_given) > _MOST_REMEMBERED:
            self._own_by_given.clear()
        self._own_by_given[round(given, 2)] = own

    def own_for(self, given: float) -> float:
        own = self._own_by_given.get(round(given, 2), given)
        return given if abs(given - own) < 0.01 else own


# A forked child keeps all of this, since its pause holds its parent's peers up too.
_grace = [0.0]
_groups: dict[str, Group] = {}  # By name.
_longer: dict[tuple[timedelta, float], timedelta] = {}  # torch passes these on to itself, and they must not grow again.


def rows(on_set_up: Callable[[int], None]) -> list[Patch]:
    """`on_set_up` gets 1 before a group is made, -1 after that, and 0 when a time-out has changed."""

    def before_set_up(call: WrappedCall) -> None:
        call.state = True
        on_set_up(1)
        if _is_a_time_out(given := call.get("timeout")):
            call.set("timeout", _for_set_up(given))
            on_set_up(0)

    def after_set_up(call: WrappedCall) -> None:
        being_made = _groups.pop(SET_UP, None)
        if being_made is not None and (name := getattr(call.result, "group_name", None)):
            _groups.setdefault(name, being_made)  # As after `split_group`.
        if call.state:
            on_set_up(-1)

    def after_default(call: WrappedCall) -> None:
        if call.has_returned and call.caller is not None and call.caller.f_code.co_name in _MAKE_A_GROUP:
            call.result = _for_set_up(call.result)
            on_set_up(0)

    def after_setting(call: WrappedCall) -> None:
        if call.has_returned and call.state is not None:
            group, own, given = call.state
            group.own, group.given = own, given
            on_set_up(0)

    def before_barrier(call: WrappedCall) -> None:
        if (passed := _pass_longer(call)) is not None and passed[1] < passed[0].shortest_call:
            passed[0].shortest_call = passed[1]
            on_set_up(0)

    def before_monitored_barrier(call: WrappedCall) -> None:
        if _grace[0] and call.get("timeout") is None:
            call.set("timeout", job.peek(C10D, "default_pg_timeout"))
        before_barrier(call)

    def before_setting(call: WrappedCall) -> None:
        call.state = _pass_longer(call)

    # No release of torch has them all.
    return [
        *(Patch(C10D, name, before=before_set_up, after=after_set_up, optional=True) for name in _MAKE_A_GROUP),
        *(Patch(C10D, name, before=before_setting, after=after_setting, optional=True) for name in _SET_A_TIME_OUT),
        Patch(C10D, "_get_default_timeout", after=after_default, optional=True),
        Patch(C10D, "_new_process_group_helper", before=_before_back_end, after=_after_back_end),
        Patch(C10D, "barrier", before=before_barrier),
        Patch(C10D, "monitored_barrier", before=before_monitored_barrier),
    ]


def grace() -> float:
    return _grace[0]


def set_grace(seconds: float) -> bool:
    """Set the grace for later calls, in all groups. False if this torch cannot change the time-out of one of them."""
    _grace[0] = seconds
    is_done = True
    for name, torch_group in process_groups().items():
        if (group := _refresh_group(name, torch_group)) is None:
            is_done = False
        elif abs(group.given - group.own - seconds) > 0.01:
            is_done &= _write(torch_group, group, group.own + seconds)
    if not seconds:
        _restore_store()
    return is_done


def note_earlier_groups() -> None:
    """Note the groups that were made before the hook came, or with the hook off. This changes nothing in torch."""
    for name, torch_group in process_groups().items():
        if name not in _groups:
            _refresh_group(name, torch_group)


def wait_at_least(seconds: float) -> None:
    """Raise each group's time-out to this. It is done on the job's behalf, so it stays after any grace."""
    c10d = sys.modules[C10D]
    set_time_out = vars(c10d).get("set_timeout") or c10d._set_pg_timeout
    for name, torch_group in process_groups().items():
        if name not in _groups or _groups[name].given < seconds:
            set_time_out(c10d.timedelta(seconds=seconds), torch_group)


def process_groups() -> dict[str, Any]:
    """torch's groups, by name. Empty once Python is ending, since a thread of ours must then stay out of torch."""
    names = {} if threads.is_exiting() else getattr(job.peek(C10D, "_world"), "pg_names", {})
    return {name: group for group, name in list(names.items()) if type(group) is job.peek(C10D, "ProcessGroup")}


def of_group(name: str) -> Group | None:
    return _groups.get(name)


def shortest() -> float:
    """The shortest time-out that the job has asked for, in a group that is still there."""
    alive = filter(None, map(_groups.get, [SET_UP, *process_groups()]))
    return min((min(group.own, group.shortest_call) for group in alive), default=math.inf)


def has_short_pair_calls() -> bool:
    """Whether `send` or `recv` in some group would get no grace."""
    gloos = filter(
        None, (_groups.get(name) for name, torch_group in process_groups().items() if _has_gloo(torch_group))
    )
    return any(group.own_for(group.at_creation) == group.at_creation for group in gloos)


def _is_a_time_out(value: Any) -> bool:
    """Whether this is a sane time-out. Anything else goes through as it is, for torch to complain of."""
    kind = job.peek(C10D, "timedelta")
    return isinstance(value, kind) and bool(kind(0) < value < kind(days=10_000))


def _own_of(timeout: timedelta) -> timedelta:
    return next((own for (own, _), longer in list(_longer.items()) if longer is timeout), timeout)


def _with_grace(timeout: timedelta) -> timedelta:
    if not _grace[0] or _own_of(timeout) is not timeout:
        return timeout
    if len(_longer) > _MOST_REMEMBERED:
        _longer.clear()
    return _longer.setdefault((timeout, _grace[0]), timeout + job.peek(C10D, "timedelta")(seconds=_grace[0]))


def _for_set_up(timeout: timedelta) -> timedelta:
    longer = _with_grace(timeout)
    _groups[SET_UP] = Group(_own_of(longer).total_seconds(), longer.total_seconds())
    return longer


def _pass_longer(call: WrappedCall) -> tuple[Group, float, float] | None:
    """Add the grace to the call's time-out. Gives its group, the job's time-out, and the one that torch gets."""
    is_method = bool(call.arguments) and not hasattr(call.function, "__code__")  # It is written in C++.
    timeout = call.arguments[1] if is_method and len(call.arguments) > 1 else call.get("timeout")
    if not _is_a_time_out(timeout):
        return None
    torch_group = call.arguments[0] if is_method else call.get("group") or job.peek(C10D, "_world").default_pg
    if (group := _groups.get(getattr(torch_group, "group_name", None) or "?")) is None:
        return None
    longer = _with_grace(timeout)
    if is_method and len(call.arguments) > 1:
        call.arguments[1] = longer
    else:
        call.set("timeout", longer)
    own, given = _own_of(longer).total_seconds(), longer.total_seconds()
    group.note(own, given)
    return group, own, given


def _before_back_end(call: WrappedCall) -> None:
    call.state = _thread_ids()
    timeout, options = call.get("timeout"), call.get("backend_options") or call.get("pg_options")
    if _own_of(timeout) is not timeout and getattr(options, "_timeout", None) == _own_of(timeout):
        options._timeout = timeout  # torch is about to overwrite it, and would warn if it differed.


def _after_back_end(call: WrappedCall) -> None:
    if call.has_returned and (name := getattr(call.result[0], "group_name", None)):
        timeout = call.get("timeout")
        group = _groups[name] = Group(_own_of(timeout).total_seconds(), timeout.total_seconds())
        group.threads = _thread_ids() - call.state


def _thread_ids() -> set[str]:
    try:
        return set(os.listdir("/proc/self/task"))
    except OSError:
        return set()


def _back_ends(torch_group: Any) -> list[Any]:
    try:
        return [torch_group._get_backend(device) for device in torch_group._device_types]
    except RuntimeError:  # It is being destroyed.
        return []


def _has_gloo(torch_group: Any) -> bool:
    return any(back_end.name() == "gloo" for back_end in _back_ends(torch_group))


def _read(torch_group: Any) -> float | None:
    for back_end in _back_ends(torch_group):
        try:
            return float(back_end.options._timeout.total_seconds())
        except (AttributeError, RuntimeError, TypeError):  # Not every back end says.
            pass
    return None


def _refresh_group(name: str, torch_group: Any) -> Group | None:
    """Read a group's time-out from torch. It may have been made before the hook came, or set past our patches."""
    if (present := _read(torch_group)) is None:
        return _groups.get(name)
    group = _groups.setdefault(name, Group(present, present))
    if abs(group.given - present) > 0.01:
        group.own = group.given = present
    return group


def _write(torch_group: Any, group: Group, seconds: float) -> bool:
    back_ends = _back_ends(torch_group)
    release = tuple(int(part) for part in str(job.peek("torch", "__version__")).split(".")[:2] if part.isdigit())
    is_ignored = release < (2, 9) and _has_gloo(torch_group)  # There the call is taken, and does nothing.
    if is_ignored or not back_ends or not all(hasattr(back_end, "_set_default_timeout") for back_end in back_ends):
        return False
    group.note(group.own, seconds)
    for back_end in back_ends:
        back_end._set_default_timeout(job.peek(C10D, "timedelta")(seconds=seconds))
    group.given = seconds
    return True


def _restore_store() -> None:
    """Take the grace off the store, which has the time-out with which the default group was made."""
    world = job.peek(C10D, "_world")
    if process_groups() and (group := _groups.get(getattr(world.default_pg, "group_name", "?"))) is not None:
        store, own = world.pg_map[world.default_pg][1], group.own_for(group.at_creation)
        if own != group.at_creation and abs(store.timeout.total_seconds() - group.at_creation) < 0.01:
            store.set_timeout(job.peek(C10D, "timedelta")(seconds=own))
