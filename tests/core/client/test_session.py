"""A session's logic, against a scripted pause whose link breaks at chosen moments."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from raydbg import RaydbgError
from raydbg.client.core.sessions import reconnect
from raydbg.client.core.sessions.conversation import Conversation
from raydbg.common.errors import ErrorCode
from raydbg.protocol import messages as m
from tests.support.scripted_pause import ENTRY


@pytest.fixture
def session(pause):
    return pause.client.attach(ENTRY, steal=True)


def test_a_command_gives_what_it_printed(session):
    assert [session.run("first"), session.run("second")] == ["ran first\n", "ran second\n"]


def test_a_second_command_must_wait_for_the_first(session):
    session.send("first")
    with pytest.raises(RaydbgError, match="has not finished"):
        session.send("second")


@pytest.mark.parametrize("cut_at", ["arrival", "answer"])
def test_a_command_runs_once_wherever_the_link_breaks(pause, session, cut_at):
    session.run("first")
    pause.cut_at = cut_at
    said = session.run("second").splitlines()
    assert pause.ran == ["first", "second"]
    assert said == ["raydbg: the link to the broker broke (cut); reconnecting...", "raydbg: reconnected", "ran second"]


def test_reconnecting_keeps_the_key_and_never_steals(pause, session):
    pause.cut_at = "answer"
    session.run("first")
    first, second = pause.attaches
    assert (first.steal, second.steal) == (True, False)
    assert second.client == first.client


def test_a_command_is_reported_as_unknown_if_someone_else_has_had_the_pause(pause, session):
    pause.cut_at = "arrival"
    session.send("launch()")
    pause.accepted = None
    assert "it is unknown whether `launch()` ran" in session.read()
    assert pause.ran == []


def test_a_pause_that_someone_holds_by_now_ends_the_session(pause, session):
    pause.cut_at, pause.refusal = "arrival", m.Fault(ErrorCode.HELD, "ada is attached")
    with pytest.raises(RaydbgError, match="ada is attached; it is unknown whether `step` ran"):
        session.run("step")


def test_a_stolen_session_does_not_reconnect(pause, session):
    with pause.client.reactor:
        pause.stream.close(m.Fault(ErrorCode.STOLEN, "ada took this pause over"))
    with pytest.raises(RaydbgError, match="took this pause over"):
        session.run("step")
    assert len(pause.attaches) == 1


def test_a_pause_that_does_not_come_back_is_given_up(pause, session, monkeypatch):
    monkeypatch.setitem(reconnect._GRACE_SECONDS, ErrorCode.LINK_LOST, 0.1)
    pause.cut_at, pause.refusal = "arrival", m.Fault(ErrorCode.GONE)
    with pytest.raises(RaydbgError, match="has not come back"):
        session.run("step")


def test_a_script_gives_up_when_no_broker_answers(pause, session):
    session._stream.reconnect_seconds = 0.1
    pause.cut_at, pause.route_problem = "arrival", "tcp"
    with pytest.raises(RaydbgError, match="no broker has answered"):
        session.run("step")


def test_a_refused_login_is_not_tried_again(pause, session):
    session.never_give_up()
    pause.cut_at, pause.route_problem = "arrival", "login"
    with pytest.raises(RaydbgError, match="the route fails"):
        session.run("step")


def test_a_task_that_ends_while_it_runs_has_finished_and_is_not_lost(pause, session, monkeypatch):
    monkeypatch.setitem(reconnect._GRACE_SECONDS, ErrorCode.WORKER_LOST, 0.0)
    pause.refusal = m.Fault(ErrorCode.GONE)
    with pause.client.reactor:
        pause.stream.send(m.Running())
        pause.stream.close(m.Fault(ErrorCode.WORKER_LOST, "its process has ended"))
    while session.ended is None:
        session.event()
    assert session.ended == m.Ended("finished", "its process has ended")


def test_an_answer_to_tab_is_no_news_that_would_redraw_the_prompt(world, broker):
    _, session = world.session("weights = 1\nbreakpoint()")
    with ThreadPoolExecutor(1) as pool:
        answers = pool.submit(lambda: [session.complete("wei")[1] for _ in range(50)])
        while not answers.done():
            assert not session.has_news
    assert answers.result() == [["weights"]] * 50


def test_a_group_prompt_never_gives_up_and_steals_only_at_first(pause):
    conversation = Conversation(pause.client, [ENTRY], m.Attach(steal=True, interactive=True), group=True)
    assert [member._stream.reconnect_seconds for member in conversation.session.members] == [math.inf]
    conversation._move_to(ENTRY)  # As `switch` does.
    assert [attach.steal for attach in pause.attaches] == [True, False]
