"""The router on an event loop, with links that are only Mux objects."""

import asyncio

import pytest

from raydbg.broker.router import Router
from raydbg.common.errors import ProtocolError
from raydbg.protocol import messages as m
from raydbg.protocol.ls_entry import Entry
from tests.support.dialler import Dialler


@pytest.fixture
def router():
    return Router(m.Welcome("top", chain=["top"]))


@pytest.mark.parametrize("role", ["worker", "uplink"])
@pytest.mark.parametrize("request_", [m.List(), m.Attach(), m.Call(), m.SetRule(), m.Control(action="stop"), m.Scan()])
def test_only_a_client_may_ask(router, role, request_):
    dialler = Dialler(router, role)
    dialler.mux.open(request_)
    with pytest.raises(ProtocolError, match="can only offer pauses"):
        dialler.pump()


@pytest.mark.parametrize(
    ("role", "message"),
    [
        *[("client", message) for message in (m.Announce([], 0.0), m.Withdraw([]), m.Skips([]))],
        *[
            (role, message)
            for role in ("client", "worker", "uplink")
            for message in (m.Rule("", "", 1), m.Rekey(""), m.Hello())
        ],
    ],
)
def test_messages_outside_a_role_end_the_link(router, role, message):
    with pytest.raises(ProtocolError, match="may not send"):
        Dialler(router, role).send(message)


def test_a_worker_can_neither_take_nor_withdraw_anothers_pause(router):
    Dialler(router, "worker", "first").announce(Entry("k3x9", "theirs"))
    other = Dialler(router, "worker", "second")
    other.announce(Entry("k3x9", "mine"))
    other.send(m.Withdraw(["k3x9"]))
    assert (router.registry.entries["k3x9"].name, other.heard[-1]) == ("theirs", m.Admission("k3x9", "taken"))


def test_a_process_that_dials_again_replaces_its_old_link(router):
    old = Dialler(router, "worker", "same")
    old.announce(Entry("k3x9"))
    new = Dialler(router, "worker", "same")
    new.announce(Entry("k3x9"))
    router.leave(old.peer)
    assert router.registry.owners == {"k3x9": new.peer}


def test_times_from_a_wrong_clock_are_shifted(router):
    Dialler(router, "worker").announce(Entry("k3x9", paused_at=100.0, resumes_at=160.0), now=110.0)
    entry = router.registry.entries["k3x9"]
    assert (entry.paused_at > 1e9, round(entry.resumes_at - entry.paused_at)) == (True, 60)


async def test_a_call_goes_down_each_link_once_and_comes_back_folded(router):
    asked = []

    def answer(stream, call):
        asked.append(len(call.ids))
        stream.send(m.Answers([m.Group("0.5", None, len(call.ids), [*call.ids, "forged"])]))

    uplinks = [Dialler(router, "uplink", str(number)) for number in range(3)]
    for number, uplink in enumerate(uplinks):
        uplink.announce(*(Entry(f"k{rank}", rank=rank) for rank in range(1000 * number, 1000 * number + 1000)))
        uplink.mux.on_request = answer if number != 1 else lambda stream, call: None
    client = Dialler(router, "client")
    stream = client.mux.open(m.Call(op="eval", deadline=0.5, brief=True))
    while (answers := stream.receive()) is None:
        for dialler in (client, *uplinks, *uplinks):
            dialler.pump()
        await asyncio.sleep(0)
    assert asked == [1000, 1000]
    assert [(group.value, group.count, group.ranks, len(group.ids)) for group in answers.groups] == [
        ("0.5", 2000, "0-999,2000-2999", 8),
        (None, 1000, "1000-1999", 8),
    ]
