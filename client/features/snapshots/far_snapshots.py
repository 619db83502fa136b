"""Lists and sends snapshots, at the far end of a pipe."""

from __future__ import annotations

import contextlib
import os
import socket

from ....common import limits
from ....common.errors import ErrorCode, RaydbgError
from ....protocol import messages as m
from ....protocol.codec import Chunk, Message
from ....protocol.features.snapshots import FetchSnapshot, ListSnapshots
from ....protocol.mux import Stream
from ....storage import snapshot_folder
from ....transport.reactor import Reactor


def serve(reactor: Reactor, stream: Stream, request: ListSnapshots | FetchSnapshot) -> None:
    """Answer a request to list or fetch snapshots. This blocks, so run it on a thread of its own."""
    from ....storage.snapshot_file import SnapshotFile

    def send(message: Message) -> None:
        with reactor:
            reactor.wait(lambda: not stream.backlog, drive=False)
            stream.send(message)

    fault = None
    try:
        if isinstance(request, ListSnapshots):
            send(snapshot_folder.listing())
        else:
            path = os.path.expanduser(request.path)
            with contextlib.closing(SnapshotFile(path)) as checked, open(path, "rb") as file:
                send(m.Download("snapshot", checked.size))
                while not stream.closed and (piece := file.read(limits.PIECE_BYTES - 1)):
                    send(Chunk(piece))
            send(m.Download("snapshot", done=True))
    except (RaydbgError, OSError) as error:
        fault = m.Fault(ErrorCode.REFUSED, f"on {socket.gethostname()}, {error}")
    with reactor:
        stream.close(fault)
