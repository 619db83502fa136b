"""Sends brokers the requests about armed items, whose streams may stay open."""

from __future__ import annotations

import dataclasses

from ....protocol.codec import Message
from ....protocol.messages import Request
from ....protocol.mux import Stream
from ..brokers.broker_set import BrokerSet
from ..routes.finder import BrokerHandle


def ask(brokers: BrokerSet, request: Request, handles: list[BrokerHandle]) -> list[tuple[Stream, Message | None]]:
    """Each broker's stream, which may still be open, and its first answer."""
    with brokers.reactor:
        streams = [handle.open(dataclasses.replace(request)) for handle in handles]
    try:
        return [(stream, brokers.receive(stream)) for stream in streams]
    except BaseException:
        close(brokers, streams)
        raise


def close(brokers: BrokerSet, streams: list[Stream]) -> None:
    with brokers.reactor:
        for stream in streams:
            stream.close()
