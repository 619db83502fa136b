"""What version 1 sent and stored is still understood, whole."""

import json
import shutil

import pytest

from raydbg.broker.registry import Peer
from raydbg.broker.switchboard import Switchboard
from raydbg.protocol import frames
from raydbg.protocol.codec import decode, encode
from raydbg.protocol.messages import Welcome
from raydbg.protocol.mux import Mux
from raydbg.transport import records
from tests.support.world import ROOT

V1 = ROOT / "tests" / "data" / "v1"


def recorded(side, way):
    rows = map(json.loads, (V1 / f"{side}.jsonl").read_text().splitlines())
    return [data.encode("latin-1") for direction, data in rows if direction == way]


def keeps(new, old):
    if isinstance(old, dict):
        return all(key in new and keeps(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(keeps, new, old))
    return new == old


@pytest.mark.parametrize("side", ["worker", "client"])
@pytest.mark.parametrize("way", ["sent", "received"])
def test_every_recorded_message_keeps_every_field(side, way):
    every = frames.FrameReader().feed(b"".join(recorded(side, way)))
    payloads = [payload for kind, _, payload in every if payload and kind in (frames.OPEN, frames.DATA, frames.CLOSE)]
    assert len(payloads) > 5
    for payload in payloads:
        assert keeps(json.loads(encode(decode(payload))), json.loads(payload)), payload


def test_a_broker_follows_a_recorded_worker():
    board = Switchboard(Welcome("broker"))
    peer = Peer("worker", "test", Mux(dialler=False), lambda: None)
    board.join(peer)
    seen = set()
    for data in recorded("worker", "sent"):
        peer.mux.receive(data)
        seen |= {(each.name, each.rank, each.state, each.line) for each in board.registry.entries.values()}
    assert {("train", 3, "paused", 4), ("train", 3, "attached", 5)} <= seen
    assert board.registry.entries == {}


def test_a_stored_home(world):
    shutil.copytree(V1 / "home", world.home)
    for file in world.home.rglob("*"):
        file.chmod(0o700 if file.is_dir() else 0o600)
    (stored,), problems = records.load()
    assert (stored.host, stored.listens_on.port, stored.kind, problems) == ("n2", 40112, "manual", [])
    stored.remove()
    world.broker()
    address = world.address()
    assert (stored.address.token in address, stored.address.pin in address) == (True, True)
    world.job("loss = 0.125\nbreakpoint()")
    terminal = world.terminal("raydbg", "attach")
    terminal.prompts()
    terminal.type("\x12loss")
    terminal.shows("p loss")
    assert "through env" in world.cli("disconnect")
