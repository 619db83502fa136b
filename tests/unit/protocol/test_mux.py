import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raydbg.common import limits
from raydbg.common.errors import ErrorCode, ProtocolError
from raydbg.protocol import frames
from raydbg.protocol import messages as m
from raydbg.protocol.codec import Chunk, decode, encode
from raydbg.protocol.ls_entry import Entry
from raydbg.protocol.mux import Mux

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


class Wire:
    def __init__(self):
        self.near, self.far = Mux(dialler=True), Mux(dialler=False)
        self.accepted = []
        self.far.on_request = lambda stream, request: self.accepted.append(stream)

    def pump(self, size=1 << 30):
        moved = False
        for source, sink in ((self.near, self.far), (self.far, self.near)):
            data = b"".join(source.drain())
            for start in range(0, len(data), size):
                sink.receive(data[start : start + size])
                moved = True
        return moved

    def open(self):
        stream = self.near.open(m.Attach())
        self.pump()
        return stream, self.accepted[-1]


def frame(kind, stream, payload=b""):
    return frames.header(kind, stream, len(payload)) + payload


@quick
@given(st.lists(st.text(st.characters())), st.integers(1, 50))
def test_messages_arrive_whole_however_the_bytes_are_split(texts, size):
    wire = Wire()
    near, far = wire.open()
    for text in texts:
        near.send(m.Output(text))
    near.close()
    wire.pump(size)
    assert list(iter(far.receive, None)) == [m.Output(text) for text in texts]
    assert (far.closed, far.fault) == (True, None)


def test_a_stream_that_is_not_read_holds_up_no_other():
    wire = Wire()
    (slow, slow_end), (fast, fast_end) = wire.open(), wire.open()
    big = Chunk(bytes(3 * limits.WINDOW_BYTES))
    slow.send(big)
    fast.send(m.Interrupt())
    wire.pump()
    assert fast_end.receive() == m.Interrupt()
    assert slow.backlog == 2 * limits.WINDOW_BYTES + 1
    while (message := slow_end.receive()) is None:
        assert wire.pump()
    assert message == big


def test_a_relay_carries_windows_pings_and_faults_from_end_to_end():
    first, second = Wire(), Wire()
    first.far.on_request = second.near.relay
    near = first.near.open(m.Attach())
    near.send(Chunk(bytes(2 * limits.WINDOW_BYTES)))
    near.ping()
    while first.pump() | second.pump():
        pass
    assert (near.backlog, near.unanswered) == (limits.WINDOW_BYTES + 1, 0)
    second.near.abort(m.Fault(ErrorCode.WORKER_LOST, "gone"))
    first.pump()
    assert near.fault == m.Fault(ErrorCode.WORKER_LOST, "gone")


def test_a_sender_that_overruns_the_window_breaks_the_link():
    wire = Wire()
    wire.open()
    with pytest.raises(ProtocolError, match="window"):
        wire.far.receive(frame(frames.PART, 1, bytes(limits.PIECE_BYTES)) * 5)


def test_streams_past_the_limit_are_refused():
    wire = Wire()
    streams = [wire.near.open(m.Scan()) for _ in range(limits.STREAMS_PER_LINK + 1)]
    assert [stream.closed for stream in streams[-2:]] == [False, True]
    assert str(limits.STREAMS_PER_LINK) in streams[-1].fault.text


def test_a_field_that_is_not_known_is_dropped():
    assert decode(b'{"type": "output", "text": "a", "colour": [1]}') == m.Output("a")


def test_a_stream_that_opens_with_no_request_is_refused():
    wire = Wire()
    wire.far.receive(frame(99, 0) + frame(frames.OPEN, 1, encode(m.Output("a"))))
    assert b"refused" in wire.far.drain()[0]


@pytest.mark.parametrize(
    "data",
    [
        b"[]",
        b'{"type": "hologram"}',
        b'{"type": "fault", "code": "hologram"}',
        b"\xff",
        b'{"type": "output"}',
        b'{"type": "output", "text": 1}',
        b'{"type": "command", "seq": true, "line": ""}',
        b'{"type": "announce", "entries": [], "now": NaN}',
        b'{"type": "dap", "body": {"a": ' + b"[" * 100 + b"]" * 100 + b"}}",
        b"[" * 100_000,
    ],
    ids=range(10),
)
def test_malformed_messages_are_refused(data):
    with pytest.raises(ProtocolError):
        decode(data)


def test_nested_messages_survive_the_wire():
    message = m.Announce([Entry("k3x9", rank=2, labels={"a": "\udce9"}, paused_at=1.5)], 2.0)
    assert decode(encode(message)) == message


@quick
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 4), st.binary(max_size=12) | st.just(encode(m.Scan())))))
def test_any_frames_give_a_protocol_error_or_a_link_that_still_answers(noise):
    wire = Wire()
    try:
        wire.far.receive(b"".join(frame(*fields) for fields in noise))
    except ProtocolError:
        return
    wire.far.drain()
    wire.far.receive(frame(frames.PING, 0))
    assert wire.far.drain() == [frame(frames.PONG, 0)]
