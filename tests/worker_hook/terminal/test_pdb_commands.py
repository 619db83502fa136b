"""The standard commands, checked against this Python's own pdb on the same program."""

import re
import sys

import pytest

PROGRAM = """
    def double(number):
        twice = number * 2
        return twice

    def numbers():
        yield 1
        yield 2

    def risky():
        raise ValueError("no")

    def main(first, *rest, flag=False):
        total = 0
        breakpoint()
        total += double(first)
        for each in numbers():
            total += double(each)
        try:
            risky()
        except ValueError:
            total += 100
        return total

    print("result", main(5))
"""


def answers(text):
    """What is left once the prompts and the differences between Python versions are gone."""
    text = text.replace("(Pdb) ", "").replace("(com) ", "").partition("'start'\n")[2].partition("'end'\n")[0]
    return re.sub(r" at 0x[0-9a-f]+", "", text)


@pytest.mark.parametrize(
    "script",
    [
        "s|a|n|n|retval|n|p total",
        "n|n|n|n|n|n|n|n|n|n|p total",
        "n|s|s|s|s|p each",
        "s|s|u|p total|d|d|r|p __return__",
        "n|n|until|p total|until 22|p total",
        "b 17|c|c|p each|b|cl 1|b",
        "b 17, each == 2|c|p each|condition 1|disable 1|enable 1",
        "tbreak 2|ignore 1 1|c|p number|b",
        "b double|c|c|p number",
        "b job.py:21|b 4|b 999|c|p total",
        "l|l|l 2,3|l .|ll|source double",
        "whatis total|whatis double|pp {'a': list(range(40))}|p missing|1/0|!total = 7|total",
        "alias twice p %1 * 2|twice 4|unalias twice|p 1;; p 2",
        "display total|n|n|n|undisplay total|n",
        "n|n|n|j 15|p total|n|p total",
        "n|||p total",
    ],
)
def test_commands_answer_as_pdb_does(world, broker, script):
    lines = ["p 'start'", *script.split("|"), "p 'end'"]
    job, session = world.session(PROGRAM)
    session.run("n")
    ours = "".join(session.run(line) for line in lines)
    # Before 3.13, pdb's first stop is already on the line after the breakpoint.
    typed = "\n".join(["n"] * (sys.version_info >= (3, 13)) + lines + ["cl", "y", "c", ""])
    theirs = world.run(sys.executable, world.folder / "job.py", input=typed).stdout
    assert answers(theirs)
    assert answers(ours) == answers(theirs)
    assert job.poll() is None


def test_jump_works_from_the_breakpoint_line(world, broker):
    job, session = world.session(PROGRAM)
    assert "job.py(22)main()" in session.run("j 22")
    session.run("c")
    assert "result 0" in job.finish()


def test_where_up_and_down_keep_to_the_jobs_own_frames(world, broker):
    _, session = world.session(PROGRAM)
    assert re.findall(r"job\.py\((\d+)\)", session.run("w")) == ["24", "14"]
    session.run("u")
    assert session.run("u") == "*** Oldest frame\n"


def test_nothing_typed_at_the_prompt_ends_the_job(world, broker):
    job, session = world.session(PROGRAM)
    for line in (
        "import sys; sys.exit(3)",
        "raise KeyboardInterrupt",
        "!exit()",
        "run",
        "b )",
        "j x",
        "p",
        "def f(:",
    ):
        assert session.run(line).startswith("***"), line
    assert session.run("breakpoint()") == ""
    session.run("c")
    assert "result 116" in job.finish()


def test_steps_in_a_loop_with_a_breakpoint_move_on(world, broker):
    _, session = world.session("for i in range(3):\n    breakpoint()\n    done = i")
    lines = []
    for command in ("n", "c", "n", "n", "n", "n"):
        session.run(command)
        lines.append(session.entry.line)
    assert lines == [3, 2, 3, 1, 2, 2]


def test_continuing_leaves_no_tracer_and_gives_the_jobs_own_back(world, broker):
    job, session = world.session("""
        import sys
        def mine(*_): return None
        sys.settrace(mine)
        breakpoint()
        x = 1
        print("tracer", sys.gettrace() is mine, sys._getframe().f_trace, sys.stdout is sys.__stdout__)
    """)
    session.run("n")
    session.run("c")
    assert "tracer True None True" in job.finish()
