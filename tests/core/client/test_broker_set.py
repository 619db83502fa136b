"""An error on the client's polling thread reaches whoever waits for that thread."""

import pytest

from raydbg import RaydbgError
from raydbg.client.core.brokers.view import View
from tests.support.scripted_pause import ENTRY


def broken(*_):
    raise ZeroDivisionError("a fault of ours")


def test_a_request_that_is_waiting_gets_the_error(pause):
    pause._on_request = broken
    with pytest.raises(RaydbgError, match="a fault of ours") as caught:
        pause.client.resume("rank=0")
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_later_requests_get_it_too(pause):
    with pause.client.reactor:
        pause.client.reactor.call_later(0, broken)
    for _ in range(2):
        with pytest.raises(RaydbgError, match="a fault of ours"):
            pause.client.ls(wait=1)


def test_a_session_that_would_reconnect_for_ever_gets_it_and_can_be_closed(pause):
    with pause.client.attach(ENTRY) as session:
        session.never_give_up()
        pause.stream.on_change = broken
        with pytest.raises(RaydbgError, match="a fault of ours"):
            session.run("step")


def test_the_failed_clients_pause_is_free_for_the_next_one(world, broker, monkeypatch):
    job = world.job("breakpoint()")
    failing = world.client()
    failing.attach()
    with monkeypatch.context() as patched, pytest.raises(RaydbgError, match="a fault of ours"):
        patched.setattr(View, "_take", broken)
        failing.ls()
    world.ls("state=paused", wait=1)
    world.attach("all", "c")
    job.finish()
