"""`raydbg log` folds what ranks say, and nothing about it can hold the job up."""

import re
import signal

import pytest

from raydbg.common import limits
from raydbg.common.errors import RaydbgError
from tests.support import hangs, loops
from tests.support.loops import COUNTING, ONE_LOOP, at
from tests.support.world import eventually

# This job shows its progress in the size of the file `steps`.
FAST = """
    def spin():
        with open("steps", "wb", buffering=0) as steps:
            while not is_free():
                for step in range(1000):
                    text = "x" * 5000
                steps.write(b".")
                time.sleep(0.01)
    say("up")
    spin()
"""


def wait_for_progress(world):
    before = (world.folder / "steps").stat().st_size
    eventually(lambda: (world.folder / "steps").stat().st_size > before + 20, "the job to make progress")


def test_equal_lines_of_many_ranks_fold_and_text_stays_text(world):
    source = """
        rank = 2 * bool(os.fork()) + bool(os.fork())
        os.environ.update(RANK=str(rank), WORLD_SIZE="4")
        say("up")
        wait_for_go()
        loss = "nan\\x1b[2J" if rank == 2 else 0.5
        del loss
        while not os.path.exists("end"):
            time.sleep(0.05)
    """
    job = loops.start(world, source, ups=4)
    log = world.start("raydbg", "log", at(world, "del loss"), "loss {loss}", "--hits", "1")
    log.says("ranks 0-3: set at")
    hangs.release(world)
    lines = re.findall(r"^\d\d:\d\d:\d\d\.\d{3} (.*)", log.finish(), re.MULTILINE)
    assert sorted(lines) == ["rank 2  loss nan", "ranks 0-1,3  loss 0.5"]
    (world.folder / "end").touch()
    job.finish()


def test_a_flood_is_cut_and_counted_and_a_frozen_or_killed_client_holds_nothing_up(world, broker):
    job = loops.start(world, FAST)
    log = world.start("raydbg", "log", at(world, "text = "), "{text}")
    assert re.search(r"note: .* dropped [\d,]+ lines, which came too fast", log.says("thin them out with --if\n"))
    assert max(len(run) for run in re.findall("x+", log.output)) <= limits.LOG_LINE_CHARS
    for frozen in (log, broker):
        frozen.send_signal(signal.SIGSTOP)
        wait_for_progress(world)
    broker.send_signal(signal.SIGCONT)
    log.kill()
    eventually(lambda: loops.is_at_rest(job), "the logpoint to end")
    assert world.cli("breakpoints") == "Nothing is armed.\n"
    loops.finish(world, job)


@pytest.mark.parametrize(
    ("message", "condition", "why"),
    [
        ("{stpe}", None, "its message raised NameError: name 'stpe' is not defined"),
        ("{step}", "sys.exit(1)", "its condition raised SystemExit"),
        ("{time.sleep(1000)}", None, "its message is too slow"),
        ("{step}", "[n for n in iter(int, 1) if n]", "its condition is too slow"),
        pytest.param("{time.sleep(0.5)}", None, "its message is too slow", marks=pytest.mark.exhaustive),
    ],
)
def test_an_expression_that_raises_or_is_slow_is_turned_off(world, message, condition, why):
    job, notes = loops.start(world, COUNTING, "say('up'), read_the_gate(), count('main')"), []
    lines = world.client().log(at(world, "total += step"), message, condition=condition)
    hangs.open_gate(world)
    with pytest.raises(RaydbgError, match="turned off wherever it was reached"):
        notes.extend(lines)
    assert f"turned off: {why}" in notes[-1].text
    assert loops.finish(world, job) == "up\nmain is right\n"


def test_an_expression_sees_the_frame_and_cannot_assign_to_it(world):
    job = loops.start(world, ONE_LOOP)
    message = "{(total := -1)} {[step - step for _ in name]} {locals()['name']}"
    lines = world.client().log(at(world, "total += step"), message, hits=2)
    assert loops.first(lines, 3) == ["-1 [0, 0, 0, 0] main"] * 2
    loops.finish(world, job)


def test_a_logpoint_outlives_its_broker_and_ends_with_ctrl_c_or_clear(world, broker):
    job = loops.start(world, ONE_LOOP)
    terminal = world.terminal("raydbg", "log", at(world, "total += step"), "step {step}", "--if", "step % 20 == 0")
    terminal.shows("0\n")
    broker.kill()
    terminal.shows("the broker was lost for a while")
    terminal.shows("  step ", terminal.text.count("  step ") + 1)
    terminal.type("\x03")
    terminal.finish()
    client = world.client()
    eventually(lambda: not client.breakpoints())
    with client.log(at(world, "total += step"), "never", condition="False") as lines:
        assert f"Logpoint {lines.armed.id} at job.py" in world.cli("clear", lines.armed.id)
        assert [line.text for line in lines] == ["the logpoint was cleared"]
    loops.finish(world, job)
