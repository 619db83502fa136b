"""RAYDBG_BREAK, `run --break` and the prompt's `jobbreak`, and the ways to attach to a hit."""

import sys

from tests.support import hangs, loops
from tests.support.editor import Gateway
from tests.support.loops import COUNTING, ONE_LOOP, at
from tests.support.world import eventually

PROGRAM = """
    first = 1
    import helper
    for turn in range(2):
        first += helper.double(turn)
    print("got", first)
"""
HELPER = "def double(value):\n    return 2 * value\n"
TWO_RANKS = """
    os.environ.update(RANK=str(int(os.fork() == 0)), WORLD_SIZE="2")
    say("up")
    count("main")
    os.environ["RANK"] == "1" or os.wait()
"""


def test_the_variable_alone_stops_from_the_first_line_on_and_every_time(world, broker):
    world.write(HELPER, "helper.py")
    places = " job.py:1, helper.double,jbo.py:3,"
    job = world.start(sys.executable, world.write(PROGRAM), env={"RAYDBG_BREAK": places})
    assert world.ls(wait=1)[0]["line"] == 1
    assert world.cli("breakpoints").count("RAYDBG_BREAK's breakpoint") == 3
    for turn in "01":
        world.cli("continue", "all")
        assert (world.ls(wait=1)[0]["function"], world.cli("eval", "all", "value").split()[0]) == ("double", turn)
    world.cli("continue", "all")
    said = job.finish()
    assert "got 3\n" in said
    assert f"the breakpoint at jbo.py:3 was never set: no such file; did you mean {world.folder}/job.py?" in said


def test_the_variable_is_cleared_like_any_other(world, broker):
    world.write(HELPER, "helper.py")
    job = world.job(PROGRAM, RAYDBG_BREAK="helper.py:2")
    world.ls(wait=1)
    assert "RAYDBG_BREAK's breakpoint" in world.cli("clear", "all")
    world.cli("continue", "all")
    assert "got 3\n" in job.finish()


def test_a_bad_value_costs_one_warning(world):
    world.write(HELPER, "helper.py")
    warning, result = world.job(PROGRAM, RAYDBG_BREAK="job.py").finish().splitlines()
    assert ("RAYDBG_BREAK" in warning, "write FILE:LINE" in warning, result) == (True, True, "got 3")


def test_run_with_break_and_then_jobbreak_at_the_prompt(world):
    world.write(HELPER, "helper.py")
    terminal = world.terminal("raydbg", "run", "--break", "job.py:3", sys.executable, world.write(PROGRAM))
    terminal.shows("-> for turn in range(2):")
    terminal.enter("jobbreak helper.double, value == 1")
    terminal.shows("It outlasts this session")
    terminal.enter("c")
    terminal.shows("-> for turn in range(2):", 2)
    terminal.enter("c")
    terminal.shows("->     return 2 * value")
    terminal.enter("value = 20")
    terminal.enter("c")
    terminal.shows("-> for turn in range(2):", 3)
    terminal.enter("c")
    assert "got 41" in terminal.finish()


def test_b_stays_with_its_pause_and_jobbreak_reaches_the_other_rank(world):
    job, client = loops.start(world, COUNTING, TWO_RANKS, ups=2), world.client()
    client.set_breakpoint(at(world, "total += step"), on="rank=0")
    loops.pauses(client)
    number = at(world, "step += 1").rpartition(":")[2]
    world.attach("rank=0", f"b {number}", "c")
    assert [pause.rank for pause in client.ls()] == [0]
    assert "FUNCTION[, CONDITION]" in world.attach("rank=0", f"jobbreak {number} if step > 3")
    assert "Remove it with: raydbg clear" in world.attach("rank=0", f"jobbreak {number}")
    eventually(lambda: len(client.ls()) == 2)
    said = world.cli("attach", "--group", "all", "-c", "p total == sum(range(step + 1))")
    assert said.endswith("\nTrue\n")
    client.clear("all")
    client.resume("all")
    assert loops.finish(world, job).count("is right") == 2


def test_an_editor_takes_a_hit_and_steps_on(world, broker):
    job, line = loops.start(world, ONE_LOOP), at(world, "total += step")
    world.client().set_breakpoint(line)
    editor = Gateway(world).editor().attach()
    number = int(line.rpartition(":")[2])
    assert (editor.stop(), editor.stopped["reason"]) == (("count", number), "breakpoint")
    assert (editor.step(), editor.value("name")) == (("count", number + 1), "'main'")
    editor.go()
    hangs.release(world)
    assert "main is right" in job.finish()
