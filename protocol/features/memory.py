"""What `raydbg memory` asks of a process."""

from dataclasses import dataclass

from ...common.memory.report import Report
from ..operations import Op


@dataclass
class WatchOptions:
    seconds: float
    walked: list[str]  # The ids of the processes whose variables are wanted too.


WATCH = Op("memory.watch", WatchOptions, Report)
