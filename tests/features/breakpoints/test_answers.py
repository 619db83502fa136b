"""What `break` says of a location, and what it refuses."""

import json

import pytest

from raydbg.common import locations
from raydbg.common.errors import BadInput, RaydbgError
from raydbg.common.locations import Location
from tests.support import hangs, loops
from tests.support.loops import ONE_LOOP, at

MODEL = """
    class Base:
        def run(self):
            return 1
    class Block(Base):
        def forward(self, x):
            "What it does."

            return x
    class Head:
        def forward(self, x):
            return -x
    # The end.
"""
RANKS = """
    import json, math, model, first.util, second.util
    os.environ.update(RANK=str(2 * bool(os.fork()) + bool(os.fork())), WORLD_SIZE="4")
    if os.environ["RANK"] != "3":
        import sometimes
    say("up")
    wait_for_go()
"""


def test_the_answer_is_folded_by_rank_and_says_where_the_breakpoint_is(world):
    for name in ("first/util.py", "second/util.py", "sometimes.py"):
        world.write(f"def of_{name[:5]}():\n    pass\n", name)
    world.write(MODEL, "model.py")
    job, client = loops.start(world, RANKS, ups=4), world.client()
    said = world.cli("break", "sometimes.py:2", "--hits", "3", "--for", "10m")
    assert "; each process stops 3 times; expires in 10m\n" in said
    assert f"  ranks 0-2: set at {world.folder}/sometimes.py:2\n" in said
    assert f"  rank 3: waiting for the import of {world.folder}/sometimes.py\n" in said
    said = world.cli("break", "model.py:6")
    assert "(moved from line 6 to 8, the next that has code)\n    8 | return x\n" in said
    assert "differs" not in said

    def resolved(location):
        ((report, group),) = client.set_breakpoint(location, on="rank=0").statuses
        return report.file.removeprefix(f"{world.folder}/"), report.line, group.ranks

    assert resolved("model.Block.forward") == resolved("Block.forward") == ("model.py", 8, "0")
    assert resolved("model.Block.run")[:2] == ("model.py", 3)
    assert resolved("second/util.py:1")[:2] == ("second/util.py", 2)
    assert resolved("json.dumps")[0].endswith("/json/__init__.py")
    refusals = {
        "modle.py:3": f"no such file; did you mean {world.folder}/model.py?",
        "Block.froward": "no such function; did you mean model.Block.forward",
        "util.py:2": f"ambiguous; give enough to tell these apart: {world.folder}/first/util.py:2, ",
        "forward": "ambiguous",
        "model.py:12": "no code on that line",
        "model.Block": "that is a class; name a method",
        "math.sqrt": "inside compiled code, where it cannot fire",
    }
    for location, why in refusals.items():
        with pytest.raises(RaydbgError) as refusal:
            client.set_breakpoint(location)
        assert f"no breakpoint is set at {location}:\n  ranks 0-3: {why}" in str(refusal.value)
    listed = json.loads(world.cli("breakpoints", "--json"))
    assert [armed["location"] for armed in listed[:2]] == ["sometimes.py:2", "model.py:6"]
    assert sorted((status["state"], status["ranks"]) for status in listed[0]["statuses"]) == [
        ("set", [0, 1, 2]),
        ("waiting", [3]),
    ]
    assert len(listed) == 7
    loops.finish(world, job)


def test_a_copy_of_the_file_that_differs_is_named_beside_the_line_that_runs(world):
    job = loops.start(world, ONE_LOOP, name="cluster/job.py")
    number = at(world, "total += step", "cluster/job.py").rpartition(":")[2]
    text = (world.folder / "cluster/job.py").read_text()
    world.write("# A new line.\n" + text, "laptop/job.py")
    command = f"cd laptop && raydbg break job.py:{number} --if False"
    said = world.run("sh", "-c", command).stdout
    assert f"{number} | total += step\n  Your job.py differs from the file that runs" in said
    (world.folder / "laptop/job.py").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert "differs" not in world.run("sh", "-c", command).stdout
    loops.finish(world, job)


def test_a_file_that_was_edited_under_the_job_keeps_the_numbers_that_it_was_loaded_with(world):
    job, line = loops.start(world, ONE_LOOP), at(world, "total += step")
    world.write("\n# One.\n# Two.\n" + (world.folder / "job.py").read_text())
    done = world.run("raydbg", "log", line, "{total == sum(range(step))}", "--hits", "1")
    assert ("the file has changed since the job loaded it" in done.stderr, done.stdout.split()[-1]) == (True, "True")
    loops.finish(world, job)


def test_a_job_with_the_hook_off_is_told_what_to_set_and_left_alone(world):
    job = loops.start(world, ONE_LOOP, PYTHONBREAKPOINT="")
    said = world.error("break", at(world, "total += step"), "--on", f"pid={job.pid}")
    assert "next time start the job with PYTHONBREAKPOINT" in said
    assert loops.is_at_rest(job)
    hangs.release(world)
    assert job.finish() == "up\nmain is right\n"


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (("break", "train.py"), "write FILE:LINE"),
        (("break", "train.py:0"), "lines count from 1"),
        (("break", "train.py:8", "--if", "step = 3"), "to compare, write =="),
        (("break", "train.py:8", "--for", "8d"), "at most 7d"),
        (("log", "train.py:8", "loss {loss"), "written like an f-string"),
        (("log", "train.py:8", "x" * 3000), "more than 2,000 characters"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(world, arguments, why):
    assert why in world.error(*arguments, "--via", "false", status=2)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("train.py:88", Location("train.py", 88)),
        (" './src/train.py:88:5' ", Location("src/train.py", 88)),
        ('File "/job/train.py", line 88, in main', Location("/job/train.py", 88)),
        ("src\\train.py:88", Location("src/train.py", 88)),
        ("~/code/../train.py:88", Location("train.py", 88)),
        ("model.Block.forward()", Location(function="model.Block.forward")),
        ("model.py::forward", Location("model.py", 0, "forward")),
        ("package.model:forward", Location(function="package.model.forward")),
    ],
)
def test_a_location_as_people_type_it(typed, meant):
    assert locations.parse(typed) == locations.parse(str(meant)) == meant


@pytest.mark.parametrize(
    ("message", "line"),
    [("{x:.1f} {{x}}", "2.0 {x}"), ("f'{x=}'", "x=2"), ("{d['k']}\"", 'v"'), ("C:\\new", "C:\\new"), ("", "")],
)
def test_a_message_is_an_f_string(message, line):
    assert eval(locations.message_source(message), {"x": 2, "d": {"k": "v"}}) == line


@pytest.mark.parametrize("condition", ["", "x; y", "x) or (y", "import os", "\0", "(" * 500])
def test_a_condition_is_one_expression(condition):
    with pytest.raises(BadInput):
        locations.condition_source(condition)


def test_the_answer_says_that_a_lambda_on_the_line_is_not_reached(world):
    job = loops.start(world, "double = lambda x: 2 * x\n", ONE_LOOP)
    assert "calls of the lambda on that line are not hits" in world.cli("break", at(world, "double ="))
    said = world.cli("break", at(world, "total += step"), "--if", "False")
    assert "lambda" not in said.replace(str(world.folder), "")
    loops.finish(world, job)
