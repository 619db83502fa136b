"""Standard commands where pdb is no guide. tests/frontends/parity/ compares the rest with it."""

import re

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
        for number in numbers():
            total += double(number)
        try:
            risky()
        except ValueError:
            total += 100
        return total

    print("result", main(5))
"""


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


def test_names_at_the_prompt(world, broker):
    _, session = world.session("""
        import sys
        shared, sys.stdout = "global", None
        def main(shared="local"):
            breakpoint()
            return shared
        main()
    """)
    answers = {
        "global shared; shared": "'global'",
        "shared": "'local'",
        "$a = 1": "",
        """f'{$a + 1} {$a=} $a', b'$a'""": "('2 $a=1 $a', b'$a')",
        "sorted(locals())": "['shared']",
        "$missing": "*** KeyError: 'missing'",
        "sys.$a": "*** SyntaxError: invalid syntax",
        "display 1 +": "*** Unable to display 1 +: SyntaxError: invalid syntax",
        "print('seen')": "seen",
    }
    assert {line: session.run(line).strip() for line in answers} == answers
    session.run("n")
    assert session.run("$a") == "*** KeyError: 'a'\n"


def test_a_breakpoint_on_a_decorated_function_further_down(world, broker):
    _, session = world.session("import functools\nbreakpoint()\n@functools.cache\ndef f():\n    return 1\nf()")
    session.run("b f")
    assert "job.py(5)f()" in session.run("c")


def test_one_line_blocks_in_piped_input(world, broker):
    world.session("breakpoint()\npass")[1].close()
    lines = "for i in 'ab': print(i)\np 1\nfor i in 'c': print(i)\n\nif 0: print(2)\nelse: print(3)\n\np 4\n"
    assert world.cli("attach", input=lines).split()[-6:] == list("ab1c34")
