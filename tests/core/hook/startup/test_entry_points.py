"""Whatever pdb and its relatives offer for stopping leads to raydbg."""

import sys

import pytest

from tests.support.world import HOOK

JOB = """
import io, pdb, sys
def work(value):
    {inside}
    return value
def failing(value):
    raise ValueError(value)
class ForkedPdb(pdb.Pdb):
    def interaction(self, *arguments):
        sys.exit("this pdb has no terminal")
{call}
"""
NEW = pytest.mark.skipif(sys.version_info < (3, 14), reason="new in Python 3.14")


@pytest.mark.parametrize(
    "inside",
    [
        "pdb.Pdb().set_trace()",
        "pdb.Pdb(nosigint=True).set_trace(sys._getframe())",
        "ForkedPdb().set_trace()",
        "from IPython.core.debugger import set_trace; set_trace()",
        "import pytest; pytest.set_trace()",
    ],
)
def test_a_stop_on_this_line(world, broker, inside):
    job, session = world.session(JOB.format(inside=inside, call="print('result', work(1))"))
    assert (session.entry.function, session.entry.line) == ("work", 3)
    session.run("value = 2;; c")
    assert "result 2" in job.finish()


@pytest.mark.parametrize(
    ("call", "commands"),
    [
        ("print('result', pdb.runcall(work, value=1))", []),
        ("print('result', pdb.runeval('work(1)'))", ["s", "n"]),
        ('pdb.run(\'print("result", work(1), __import__("pdb") is pdb)\')', ["s", "n"]),
        ("pdb.runctx('print(\"result\", f(1))', {}, {'f': work})", ["s", "n"]),
    ],
    ids=["runcall", "runeval", "run", "runctx"],
)
def test_running_code_under_pdb(world, broker, call, commands):
    job, session = world.session(JOB.format(inside="value += 0", call=call))
    for command in commands:
        session.run(command)
    assert (session.entry.function, session.entry.line) == ("work", 3)
    session.run("value = 2;; c")
    assert ("result 2" in job.finish(), "False" in job.output) == (True, False)


@pytest.mark.parametrize(
    "call",
    [
        "pdb.post_mortem()",
        "pdb.post_mortem(error.__traceback__)",
        "sys.last_exc = sys.last_value = error; sys.last_traceback = error.__traceback__; pdb.pm()",
        "import ipdb; ipdb.post_mortem()",
    ],
)
def test_a_post_mortem(world, broker, call):
    handled = f"try:\n    failing(7)\nexcept ValueError as error:\n    {call}\nprint('went on')"
    job, session = world.session(JOB.format(inside="pass", call=handled))
    assert (session.entry.function, session.entry.exception, session.run("value")) == (
        "failing",
        "ValueError: 7",
        "7\n",
    )
    session.run("c")
    assert "went on" in job.finish()


def test_commands_given_to_the_breakpoint_run_at_the_prompt(world, broker):
    job = world.job(JOB.format(inside="breakpoint(commands=['value = 5', 'p value * 3'])", call="print(work(1))"))
    world.ls(wait=1)
    assert "15\n" in world.attach("all", "c")
    assert job.finish().endswith("\n5\n")


@NEW
@pytest.mark.parametrize("owner", ["pdb", "pdb.Pdb()"])
def test_set_trace_async(world, broker, owner):
    job, session = world.session(f"""
        import asyncio, pdb
        async def work(value):
            await {owner}.set_trace_async()
            return value
        print("result", asyncio.run(work(1)))
    """)
    assert (session.entry.line, session.run("await asyncio.sleep(0, 7)")) == (3, "7\n")
    session.run("value = 2;; c")
    assert "result 2" in job.finish()


def test_a_pdb_with_a_console_of_its_own_keeps_it(world):
    inside = "pdb.Pdb(stdin=io.StringIO('p value + 41\\nc\\n'), stdout=sys.stderr).set_trace()"
    assert "(Pdb) 42" in world.job(JOB.format(inside=inside, call="work(1)")).finish()


def test_a_doctest(world, broker):
    job, session = world.session('''
        """
        >>> value = 1; import pdb; pdb.set_trace()
        >>> value
        2
        """
        import doctest
        print(doctest.testmod())
    ''')
    session.run("value = 2;; c")
    assert "failed=0" in job.finish()


def test_a_call_with_no_line_to_stop_on_leaves_nothing_armed(world, broker):
    call = "print(pdb.runcall(len, [1]))\ntry:\n    pdb.run('f((')\n"
    call += "except SyntaxError:\n    print(work(2), sys.gettrace())"
    assert world.job(JOB.format(inside="pass", call=call)).finish() == "1\n2 None\n"


def test_with_no_broker_runcall_stops_on_the_first_line_and_later_lines_are_counted(world):
    file = world.write(JOB.format(inside="value += 1", call="pdb.runcall(work, 1)\nfailing(0)"))
    terminal = world.terminal(sys.executable, file, env=HOOK)
    terminal.enter("p value * 111")
    terminal.shows("\n111\n")
    terminal.enter("c")
    assert "line11,in<module>" in "".join(terminal.finish(1).split())  # The terminal may wrap it at a space.
