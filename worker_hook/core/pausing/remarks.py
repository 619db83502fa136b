"""What a pause's entry says of its stop, beside the place."""

from __future__ import annotations

import sys

from ...integrations import describe
from ..inspection.reprs import describe_error
from ..tracing.stop import Stop


def on_failure(stop: Stop) -> str | None:
    """The error without credentials, since it is listed, and quoted in reports. This runs the job's __str__."""
    if stop.failure is None:
        return None
    from ..inspection import credentials

    return credentials.masked(describe_error(stop.failure), [frame for frame, _ in stop.stack + stop.raised_in])


def warning(stop: Stop) -> str | None:
    return describe.running_clock() or (_lost_group() if stop.failure is not None else None)


def _lost_group() -> str | None:
    if "torch.distributed" not in sys.modules:
        return None
    from ...integrations.torch.peers import peers

    if not peers.value.has_lost_its_group:
        return None
    return (
        "its process group is gone, so torch's own dcp.save would store wrong weights and report success; "
        "save with: raydbg checkpoint"
    )
