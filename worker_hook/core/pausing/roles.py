"""What a pause needs from those around it. `P` is always `Pause`, which imports this module."""

from __future__ import annotations

from typing import Callable, Protocol, TypeVar

from ....protocol.ls_entry import Entry
from ....protocol.messages import Fault
from ....transport.reactor import Reactor

P = TypeVar("P", contravariant=True)


class PauseHost(Protocol[P]):
    """The process that the pause is in. Every method but `wait` is called under the lock."""

    @property
    def reactor(self) -> Reactor:
        """`with reactor:` takes the lock."""

    @property
    def link_problem(self) -> str | None:
        """Why the last try to reach a broker failed."""

    def announce(self, entry: Entry, *, new: bool) -> None:
        """Tell the broker. For a `new` stop, it answers with an `Admission`."""

    def offer(self, pause: P) -> None:
        """Offer the pause to the pause listeners: its thread has stopped, and no session holds it."""

    def forget(self, pause: P) -> None: ...

    def wait(self, done: Callable[[], object], timeout: float) -> bool: ...


class Listener(Protocol[P]):
    """Hears what happens to a pause, under the lock. Anything that may run the job's code goes into a work item."""

    def on_stop(self, pause: P) -> None: ...
    def on_resume(self, pause: P) -> None: ...
    def on_end(self, pause: P, why: str) -> None: ...


class Session(Listener[P], Protocol[P]):
    """The one client that holds a pause, at a terminal or in an editor."""

    who: str
    client: str  # A secret, by which the same client is known after a lost link.
    is_unattended: bool  # Perhaps nobody is there, so the time-out runs between its commands.

    def check_presence(self, outcome: Callable[[bool], None]) -> None:
        """Find out whether the client is still there. One that is not, such as a laptop asleep, is dropped."""

    def give_up(self, pause: P, fault: Fault) -> None:
        """Let go of this pause, which someone else takes, and send the client the `fault`."""
