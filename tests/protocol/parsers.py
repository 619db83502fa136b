"""What must hold of each parser on any input. Hypothesis checks it quickly, and `make fuzz` at length."""

import contextlib

from raydbg.protocol import dap, spelling
from raydbg.protocol.address import parse_address
from raydbg.protocol.codec import Unknown, decode, encode
from raydbg.protocol.errors import BadInput, ProtocolError
from raydbg.protocol.ls_entry import Entry
from raydbg.protocol.mux import Mux
from raydbg.protocol.selectors import Selector
from raydbg.protocol.text import plain

ENTRY = Entry("k3x9bbb", "work", rank=3, file="/a/job.py", line=4, labels={"ray.task_id": "abc"})


def message(data):
    with contextlib.suppress(ProtocolError):
        if not isinstance(parsed := decode(data), Unknown):
            assert encode(decode(encode(parsed))) == encode(parsed)


def split_anywhere(data, feed):
    """The outcome is the same whether the bytes come at once or one by one."""
    outcomes = []
    for pieces in ([data], [data[at : at + 1] for at in range(len(data))]):
        try:
            outcomes.append(repr(feed(pieces)))
        except ProtocolError:
            outcomes.append("refused")
    assert outcomes[0] == outcomes[1]


def frames(data):
    def feed(pieces):
        mux = Mux(dialler=False)
        for piece in pieces:
            mux.receive(piece)
        return b"".join(mux.drain())

    split_anywhere(data, feed)


def dap_frames(data):
    def feed(pieces):
        reader = dap.Reader()
        return [each for piece in pieces for each in reader.feed(piece)]

    split_anywhere(data, feed)


def words(data):
    text = data.decode("utf-8", "replace")
    with contextlib.suppress(BadInput):
        assert Selector(text).choose([ENTRY]) in ([], [ENTRY])
    with contextlib.suppress(BadInput):
        assert parse_address((address := parse_address(text)).reveal()) == address
    with contextlib.suppress(BadInput):
        assert spelling.parse_duration(text) >= 0
    with contextlib.suppress(BadInput):
        ranks = spelling.format_ranges(spelling.parse_ranks(text))
        assert spelling.format_ranges(spelling.parse_ranks(ranks)) == ranks
    assert not set("\x1b\r\x9b") & set(plain(text))


SEEDS = {
    message: [
        b'{"type":"announce","entries":[{"id":"k3x9","rank":1,"labels":{"a":"b"}}],"now":1.5}',
        b'{"type":"set_rule","rule":{"job":"7","file":"a","line":1}}',
    ],
    frames: [b'\1\0\0\0\1\0\0\0\x0f{"type":"scan"}\6\0\0\0\0\0\0\0\0'],
    dap_frames: [dap.frame(dap.request(1, "threads")) * 2],
    words: [
        f"raydbg://client.{'a' * 64}@n1:1,[::1]:2/x#sha256={'b' * 64}".encode(),
        *(b"rank=0-3,7", b"job.py:4", b"wo[a-z]*", b"1h30m", b"1-02:00:00", b"[0, 4-7]"),
    ],
}
