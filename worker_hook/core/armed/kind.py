"""What a feature implements in order to stay armed for a whole job, as breakpoints and the NaN check do."""

from __future__ import annotations

from typing import Any, Protocol

from ....protocol.armed import ArmedItem, Logged, Report
from ....protocol.ls_entry import Entry
from ..tracing.breakpoint import Breakpoint
from .host import ArmedHost


class LineSource(Protocol):
    """A queue of log lines for a client."""

    @property
    def has_lines(self) -> bool: ...

    def take_news(self, process: str) -> Logged | None: ...


class KindOwner(Protocol):
    """The process's `ArmedItems`."""

    @property
    def lock(self) -> Any:
        """The lock that is held while items are taken up. Take it before the link's lock."""

    def settle(self) -> None:
        """Have each kind `take` its items, and then put their breakpoints in the table."""

    def is_meant(self, item: ArmedItem, process: Entry) -> bool:
        """Whether this item of the job is for this one of its processes."""


class ArmedKind:
    """One feature's items in this process. Its methods run without the link's lock, unless they say otherwise."""

    item_kinds: tuple[str, ...] = ()  # The values of `ArmedItem.kind` that it takes.

    def __init__(self, host: ArmedHost, owner: KindOwner) -> None:
        self.host = host
        self.owner = owner

    @property
    def holds_any(self) -> bool:
        """Whether any item is held. While one is, the process keeps its link."""
        raise NotImplementedError

    @property
    def may_pause(self) -> bool:
        """Whether an item would stop a thread, in this process or in another of the job."""
        raise NotImplementedError

    @property
    def is_narrowed(self) -> bool:
        """Whether an item is for only some processes, so that a Ray worker must decide anew for each task."""
        raise NotImplementedError

    def take(self, items: list[ArmedItem], process: Entry) -> None:
        """Hold these items, which are all that the job has of this kind, and drop any others."""
        raise NotImplementedError

    def take_over(self, parents: Any) -> None:
        """Copy the items of the parent's object, in the child of a fork. The child counts its own hits."""
        raise NotImplementedError

    def reports(self, item_ids: list[str]) -> list[Report]:
        """Report on the items with these ids that are for this process. With no ids, report on all."""
        raise NotImplementedError

    # The rest is optional.

    def knows(self, item: ArmedItem) -> bool:
        """Whether `take` has had this item before, which then stays the job's."""
        return False

    def breakpoints(self) -> list[Breakpoint]:
        """The breakpoints that every thread is to obey."""
        return []

    def line_sources(self) -> list[LineSource]:
        return []

    def locate(self, item_ids: list[str]) -> bool:
        """Look for the code of these items, or of all. True if any has been found only now."""
        return False

    def locate_after_imports(self) -> bool:
        """Like `locate`, for what can be found only once the job has imported more."""
        return False

    def follow_settings(self) -> None:
        """Take up what the job's own variables ask for."""

    def clear_from_settings(self, item_ids: list[str]) -> list[Report]:
        return []

    def warn_at_exit(self) -> None:
        """Say what the job's own variables have asked for in vain."""

    def on_task_start(self) -> None:
        """Called on the thread of a Ray task, as the task starts."""

    def on_cannot_trace(self, why: str) -> None:
        """Called if the breakpoints could not be put into effect."""

    def tick(self) -> None:
        """Called once a second, under the link's lock."""
