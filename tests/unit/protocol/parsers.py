"""What must hold of each parser on any input. Hypothesis checks it quickly, and `make fuzz` at length."""

import contextlib
import io
import re
import tempfile
import zlib
from pathlib import Path

from raydbg.client.features.ended import job_log, slurm_records
from raydbg.client.features.snapshots import paths, snapshot_table
from raydbg.client.features.snapshots.contents import Contents
from raydbg.client.features.snapshots.session import SnapshotSession
from raydbg.client.frontends.dap import launch_json
from raydbg.common import commands, credential_rules, formats, locations
from raydbg.common.errors import BadInput, ProtocolError, RaydbgError
from raydbg.common.text import plain
from raydbg.protocol import armed, dap, node_agent, wake_messages
from raydbg.protocol.address import parse_address
from raydbg.protocol.codec import decode, encode
from raydbg.protocol.features import snapshots
from raydbg.protocol.features.snapshots import Listed
from raydbg.protocol.ls_entry import Entry
from raydbg.protocol.mux import Mux
from raydbg.protocol.operations import STACKS, StacksOptions
from raydbg.protocol.selectors import Selector
from tests.support.snapshots import write_members

ENTRY = Entry("k3x9bbb", "work", rank=3, file="/a/job.py", line=4, labels={"ray.task_id": "abc"})


def message(data):
    with contextlib.suppress(ProtocolError):
        parsed = decode(data)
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
        return [parsed for piece in pieces for parsed in reader.feed(piece)]

    split_anywhere(data, feed)


def words(data):
    text = data.decode("utf-8", "replace")
    with contextlib.suppress(BadInput):
        assert Selector(text).choose([ENTRY]) in ([], [ENTRY])
    with contextlib.suppress(BadInput):
        address = parse_address(text)
        assert parse_address(address.reveal()) == address
    with contextlib.suppress(BadInput):
        assert formats.parse_duration(text) >= 0
    with contextlib.suppress(BadInput):
        ranks = formats.format_ranges(formats.parse_ranks(text))
        assert formats.format_ranges(formats.parse_ranks(ranks)) == ranks
    assert not set("\x1b\r\x9b") & set(plain(text))


def more_words(data):
    text = data.decode("utf-8", "replace")
    parsers = formats.parse_count, formats.parse_size, formats.parse_switch, locations.parse_list, paths.parse
    for parse in (*parsers, armed.parse_nan_level):
        with contextlib.suppress(BadInput):
            parse(text)
    commands.split(text), commands.is_complete(text)
    assert credential_rules.masked(text).count("\n") == text.count("\n")


def from_slurm(data):
    """Slurm's own fields are well formed, but a job's name and its log are the user's."""
    text = data.decode("utf-8", "replace")
    for record in slurm_records.parse_squeue(text) + slurm_records.parse_sacct(text):
        job_log.facts_in(text, record, job_log.expanded(record))


def from_nodes(data):
    for parse in (wake_messages.read_call, wake_messages.read_outcome, node_agent.unpack):
        for given in (data, zlib.compress(data)):
            with contextlib.suppress(RaydbgError):
                parse(given)


def launch_file(data):
    """It gains the configuration, once, or else is left as it was."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "launch.json")
        file.write_bytes(data)
        try:
            launch_json.add(file, 5678)
        except RaydbgError:
            assert file.read_bytes() == data
        else:
            assert not launch_json.add(file, 5678)


def _look_at(path):
    """Every command gives an answer, or an error of the kind that says what is not in the file."""
    with contextlib.suppress(RaydbgError), SnapshotSession(Contents(str(path)), interactive=True) as session:
        session.greet()
        snapshot_table.render([[Listed(session._contents.header, "", 0)]], 80)
        for line in ("info locals()", "p locals()", "where", "ll", "l", "args", "info", "tasks", "exceptions", "up"):
            assert not re.match(r"\*\*\* \w+Error", session.run(line)), session.run(line)


def snapshot_file(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "x")
        path.write_bytes(data)
        _look_at(path)


def snapshot_json(data):
    """The zip file's checksums would stop nearly every change before the reader saw it."""
    members = dict(zip(_JSON_MEMBERS, data.split(b"\0")))
    with tempfile.TemporaryDirectory() as folder:
        _look_at(write_members(Path(folder, "x"), {**members, "data/0": bytes(24)}))


_JSON_MEMBERS = (snapshots.HEADER, snapshots.STATE, snapshots.VALUES)
_SMALL_SNAPSHOT = [
    b'{"format":1,"entry":{"id":"k3x9","rank":1},"cause":"exception","happened_at":1.5}',
    b'{"threads":[{"name":"m","frames":[{"file":"a","line":2,"function":"f","first_line":1,"source":0,"variables":0,'
    b'"arguments":["a"]}]}],"exceptions":[{"name":"E","frames":[],"scope":0}],"scopes":[{"names":{"a":[0],"b":[3]}}],'
    b'"sources":[{"file":"a","text":"def f(a):\\n  1/0\\n"}]}',
    b'[{"kind":"dict","type":"c.D","length":2,"keys":["x",[2]],"items":[[1],[4]]},{"kind":"array","type":"t.T",'
    b'"shape":[3,2],"stored_as":"<f4","kept":6,"data":"data/0","statistics":{"seen":6,"min":0,"max":0}},'
    b'{"kind":"tuple","length":2,"items":[1,[5]],"fields":["p"],"type":"P"},{"kind":"object","type":"M",'
    b'"attributes":{"w":[1]},"roles":{"parameters":["w"]}},{"kind":"list","length":9,"items":[1,2],"tail":1},'
    b'{"kind":"int","text":"0x1f"}]',
]
_OF_FORMAT_2 = [
    _SMALL_SNAPSHOT[0].replace(b'"format":1', b'"format":2'),
    _SMALL_SNAPSHOT[1],
    b'[{"kind":"dict","type":"c.D","of_class":2,"length":2,"keys":["x","y"],"items":[[4],[5]],"attributes":{"k":[2]}},'
    b'{"kind":"class","type":"dict"},{"kind":"class","type":"c.D","module":"c","bases":[1],"methods":["get"],'
    b'"properties":["p"],"others":["n"],"attributes":{"n":1}},{"kind":"array","type":"numpy.ndarray","shape":[3,2],'
    b'"dtype":"float32","strides":[4,12],"stored_as":"<f4","kept":6,"data":"data/0"},{"kind":"sharded","shape":[6,2],'
    b'"type":"t.DTensor","local":[3],"shard":{"shape":[3,2],"offset":[3,0],"placements":["Shard(dim=0)"],"mesh":[2]}},'
    b'{"kind":"table","type":"pandas.Series","shape":[3],"length":1,"index":[6],"items":[[6]]},'
    b'{"kind":"column","dtype":"range","attributes":{"start":0,"stop":3,"step":1,"name":null}}]',
]


def _zipped(members):
    return write_members(io.BytesIO(), members).getvalue()


def _slurm_row(width):
    return f"{slurm_records._GAP.join(['7'] * width)}\nsrun: error: n1: task 1: Killed".encode()


SEEDS = {
    snapshot_file: [_zipped({**dict(zip(_JSON_MEMBERS, _SMALL_SNAPSHOT)), "data/0": bytes(24)})],
    snapshot_json: [b"\0".join(_SMALL_SNAPSHOT), b"\0".join(_OF_FORMAT_2)],
    message: [
        b'{"type":"announce","entries":[{"id":"k3x9","rank":1,"labels":{"a":"b"}}],"now":1.5}',
        b'{"type":"set_rule","rule":{"job":"7","file":"a","line":1}}',
    ],
    more_words: [b"a.py:4,m.B.f", b"x['a'][0, :5].w", b"1.5G", b"p 1;; n", b"https://me:pw@h/?token=abc12345"],
    from_slurm: [_slurm_row(len(slurm_records._OF_SACCT)), _slurm_row(len(slurm_records._OF_SQUEUE) + 1)],
    from_nodes: [wake_messages.write_call(STACKS.call(StacksOptions())), b'{"agent_group":"a","node":"n","round":1}'],
    launch_file: [
        b'// a\r\n{"configurations": [/* b */ {"name": "x//"},],}',
        b'{"configurations": [{"name": "raydbg", "connect": {"port": 1}}]}',
    ],
    frames: [b'\1\0\0\0\1\0\0\0\x0f{"type":"scan"}\6\0\0\0\0\0\0\0\0'],
    dap_frames: [dap.frame(dap.request(1, "threads")) * 2],
    words: [
        f"raydbg://client.{'a' * 64}@n1:1,[::1]:2/x#sha256={'b' * 64}".encode(),
        *(b"rank=0-3,7", b"job.py:4", b"wo[a-z]*", b"1h30m", b"1-02:00:00", b"[0, 4-7]"),
    ],
}
