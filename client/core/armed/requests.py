"""Sends brokers the requests about points, which a broker of release 0.1 does not know."""

from __future__ import annotations

import dataclasses

from ....common.errors import RaydbgError
from ....protocol.codec import Message
from ....protocol.messages import UNSUPPORTED, Request
from ....protocol.mux import Stream
from ..brokers.broker_set import BrokerSet
from ..routes.finder import BrokerHandle


def ask(brokers: BrokerSet, request: Request, handles: list[BrokerHandle]) -> list[tuple[Stream, Message | None]]:
    """Each broker's stream, which may still be open, and its first answer. Raises if none knows the request."""
    with brokers.reactor:
        streams = [each.open(dataclasses.replace(request)) for each in handles]
    answers, old = [], []
    try:
        for handle, stream in zip(handles, streams):
            try:
                answers.append((stream, brokers.receive(stream)))
            except RaydbgError:
                if stream.fault is None or stream.fault.code != UNSUPPORTED:
                    raise
                or_far_end = ", or raydbg at the end of this route," * brokers.route.is_pipe
                old.append(f"the broker on {handle.welcome.host}{or_far_end}")
    except BaseException:
        close(brokers, streams)
        raise
    problems = [f"{each} is a release with no such breakpoints; upgrade raydbg there, and restart it" for each in old]
    if not answers:
        raise RaydbgError(problems[0])
    for each in problems:
        brokers.on_gap(f"some processes, since {each}")
    return answers


def close(brokers: BrokerSet, streams: list[Stream]) -> None:
    with brokers.reactor:
        for stream in streams:
            stream.close()
