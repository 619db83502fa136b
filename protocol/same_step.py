"""Holds a job's ranks at the same step, for the moment that a command needs to reach them all.

Ranks that run the same program begin the same collectives in the same order, so their count serves as a shared clock.
`READ_CLOCK` keeps each rank from going past its next collective. `HOLD` then lets each go as far as the foremost.
"""

from dataclasses import dataclass, field

from .operations import Op


@dataclass
class Clock:
    """How many collectives a rank has begun, by the name of the group."""

    world: int = 0  # The number of ranks. 0 in a process that has no process group.
    of_all_ranks: dict[str, int] = field(default_factory=dict)
    of_some_ranks: dict[str, int] = field(default_factory=dict)

    def count(self, *, with_subgroups: bool) -> int:
        return sum(self.of_all_ranks.values()) + (sum(self.of_some_ranks.values()) if with_subgroups else 0)


@dataclass
class Hold:
    seconds_to_arrive: float
    seconds_to_stay: float  # The process runs on by itself after this long.
    count: int = 0  # Hold it once it has begun this many collectives. With 0, at any time.
    with_subgroups: bool = True
    outside_of: list[str] = field(default_factory=list)  # But not while it is in a function of one of these names.


READ_CLOCK = Op("read_clock", float, Clock)  # The argument is as `Hold.seconds_to_stay`.
HOLD = Op("hold", Hold, Clock)
RELEASE = Op("release", type(None), bool)  # False if the process had run on by itself.
