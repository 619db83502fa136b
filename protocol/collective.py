"""A rank's progress through the collectives of torch.distributed."""

from dataclasses import dataclass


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
