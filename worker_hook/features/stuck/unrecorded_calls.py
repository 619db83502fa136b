"""The calls of torch.distributed that show only in a thread's stack, such as gloo's send and recv."""

from __future__ import annotations

from ...cpython import variables
from ...integrations.torch import collectives_adapter
from ...integrations.torch.collectives_adapter import Unfinished
from ...runtime import threads


def find() -> list[Unfinished]:
    found = []
    for calls in filter(None, (collectives_adapter.calls_of(frame) for _, frame in threads.of_the_job())):
        given = [variables.read(call) for call in calls]
        time_out = next(filter(None, (scope.get("timeout") for scope in reversed(given))), None)  # Once it has grown.
        found.append(collectives_adapter.unrecorded(calls[0].f_code.co_name, {**given[0], "timeout": time_out}))
    return found
