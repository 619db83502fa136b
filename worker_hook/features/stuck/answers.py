"""Answers what `raydbg why` and `raydbg stacks` ask of a process, beside its stacks."""

from __future__ import annotations

import json

from ....common.errors import RaydbgError
from ....protocol import codec
from ....protocol.features.stuck import samples
from ....protocol.stacks import RayDemand
from ...core.process.handler import Context, Handler


def _sample(seconds: float, context: Context) -> samples.Sample:
    from . import own_sample

    return own_sample.take(seconds, context.stopped_stacks)


def _resources(_: None, context: Context) -> list[RayDemand]:
    from ...integrations.ray import helper

    try:
        answer = helper.ask(helper.READ_DEMANDS, context.seconds)
    except RuntimeError as error:
        raise RaydbgError(str(error)) from None
    return codec.build(list[RayDemand], json.loads(answer))


HANDLERS = [Handler(samples.RESOURCES, _resources), Handler(samples.SAMPLE, _sample)]
