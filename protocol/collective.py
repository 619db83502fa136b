"""A rank's progress through the collectives of torch.distributed."""

from dataclasses import dataclass, field


@dataclass
class CallSite:
    """A place from which a rank has made collectives in one group, as far back as torch's flight recorder goes."""

    place: str  # Such as "job.py:4 in log, from job.py:12".
    op: str
    count: int
    last_number: int


@dataclass
class Collective:
    """A rank's progress in one process group: its oldest unfinished collective, or else its last one."""

    group: str
    members: str  # Such as 0-3.
    number: int = 0  # Collectives count from 1 in each group.
    op: str = ""
    inputs: str = ""  # Such as "Float[4, 8]".
    back_end: str = ""
    is_done: bool = True
    waited: float = 0.0
    usual_gap: float = 0.0  # A time between two collectives that this rank has seen again and again.
    has_moved: bool = False  # Other collectives began or ended during the sample.
    groups_made: int = 0  # For a call of `new_group`: torch's count of this rank's groups, by which it names them.
    # For a send, a recv or a batch of them, whose `number` counts those alone. These are ranks of the whole job.
    sends_to: list[int] = field(default_factory=list)
    receives_from: list[int] = field(default_factory=list)
    sites: list[CallSite] = field(default_factory=list)  # Read only for a call that does not end.

    @property
    def is_pairwise(self) -> bool:
        return bool(self.sends_to or self.receives_from) or self.op.startswith(("send", "recv"))
