"""What code typed at the prompt can see and change, and how big values come back."""

import pickle

import numpy
import psutil
import pytest

from raydbg.common import commands

JOB = """
    import sys, threading
    scale = 2
    def inner(n, c):
        values = [1, 2]
        breakpoint()
        return n + sum(values)
    def outer():
        bonus = 0
        return inner(5, "see") + bonus
    print("result", outer())
"""


@pytest.fixture
def paused(world, broker):
    return world.session(JOB)


def test_nested_scopes_see_locals_and_assignments_stick_in_any_frame(paused):
    job, session = paused
    assert session.run("[v * n * scale for v in values]") == "[10, 20]\n"
    assert session.run("p (lambda: n)(), sum(v + n for v in values)") == "(5, 13)\n"
    for line in ("values = [v * n for v in values]", "fresh = 7", "up", "bonus = 1000", "down", "w", "n"):
        session.run(line)
    assert session.run("fresh, '__builtins__' in locals()") == "(7, False)\n"
    session.run("c")
    assert "result 1020" in job.finish()


def test_variables_named_like_commands(paused):
    _, session = paused
    answers = [session.run(line) for line in ("p n", "!c", "n + 1", "c.upper()", "c[0]", "n = 9", "n == 9")]
    assert answers == ["5\n", "'see'\n", "6\n", "'SEE'\n", "'s'\n", "", "True\n"]
    assert "job.py(6)" in session.run("n")


def test_every_listed_command_exists(paused):
    _, session = paused
    assert all(spec.summary in session.run(f"help {name}") for name, spec in commands.BY_NAME.items())
    assert all(spec.name in session.run("?") for spec in commands.COMMANDS)


def test_commands_that_ask_for_more_input(paused):
    job, session = paused
    session.run("interact")
    assert (session.prompt.text, session.run("n = n * 2"), session.run("n")) == (">>> ", "", "10\n")
    session.run("exit()")
    assert (session.prompt.text, session.run("p n")) == ("(Pdb) ", "5\n")
    assert (session.run("input('name? ') * 2"), session.run("ab")) == ("name? ", "'abab'\n")
    session.run("debug (lambda x: x + n)(1)")
    assert (session.prompt.text, "<lambda>" in session.run("s")) == ("((Pdb)) ", True)
    assert session.run("p x") == "1\n"
    assert "LEAVING RECURSIVE DEBUGGER" in session.run("c")
    for line in ("b 2", "clear"):
        session.run(line)
    assert (session.prompt.text, session.run("y")[:20]) == ("Clear all breaks? ", "Deleted breakpoint 1")
    for line in ("b 6", "commands", "silent", "p n * 111", "n = 0", "continue"):
        session.run(line)
    assert session.run("c") == "555\n"
    assert "result 3" in job.finish()


def test_only_this_threads_output_comes_to_the_prompt(paused):
    job, session = paused
    other = "t = threading.Thread(target=print, args=('theirs',)); t.start(); t.join()"
    assert session.run(f"{other}; print('ours'); print('warned', file=sys.stderr)") == "ours\nwarned\n"
    assert job.says("theirs").splitlines()[1:] == ["theirs"]


def test_await(world, broker):
    job, session = world.session("""
        import asyncio
        async def main():
            theirs = asyncio.ensure_future(asyncio.sleep(0.01, "late"))
            value, queue = 1, asyncio.Queue()
            breakpoint()
            asyncio.get_running_loop().call_soon(queue.put_nowait, "queued")
            print("result", value, await queue.get(), await theirs)
        asyncio.run(main())
    """)
    assert session.run("value = await asyncio.sleep(0.01, 42)") == ""
    assert "needs the job's event loop" in session.run("await theirs")
    assert session.run("await asyncio.wait_for(queue.get(), 0.01)").startswith("***")
    session.run("c")
    assert "result 42 queued late" in job.finish()


def test_huge_output_is_cut_without_being_built(paused):
    job, session = paused
    before = psutil.Process(job.pid).memory_info().rss
    text = session.run("[['é' * 1000] * 1000] * 100_000")
    assert (100_000 < len(text) < 101_000, "`more` shows the next part" in text) == (True, True)
    assert session.run("more").count("é") > 99_000
    assert len(session.run("for _ in range(1000): print('x' * 1_000_000)\n")) < 101_000
    assert psutil.Process(job.pid).memory_info().rss - before < 50_000_000


def test_info_imports_nothing_and_counts_what_is_wrong(paused):
    _, session = paused
    assert session.run("info {'a': (1,)}") == "dict of 1\n  'a': tuple of 1\n    [0]: int 1\n"
    assert session.run("{'numpy', 'torch', 'pandas'} & set(sys.modules)") == "set()\n"
    session.run("import numpy as np; x = np.ones((3000, 2000), 'f4'); x[0, :2] = np.nan; x[-1, -2:] = np.inf, -4")
    assert session.run("info [x]").endswith("ndarray shape=(3000, 2000) dtype=float32 min=-4 max=1 nan=2 inf=1\n")
    session.run("odd = [1, np.nan, np.inf, 2]")
    assert session.run("info np.matrix([odd])").endswith("min=1 max=2 nan=1 inf=1\n  NaN at [0, 1]\n  Inf at [0, 2]\n")
    assert session.run("info np.ma.array(odd, mask=[0, 1, 0, 0])").endswith("min=1 max=2 nan=0 inf=1\n  Inf at [2]\n")
    assert "min=" not in session.run("info np.ma.array(odd, mask=True)")


def test_save(world, paused):
    _, session = paused
    session.run("import numpy as np")
    session.run(f"save np.arange(600_000).reshape(-1, 3).T '{world.folder}/an array.npy'")
    assert (numpy.load(world.folder / "an array.npy") == numpy.arange(600_000).reshape(-1, 3).T).all()
    session.run(f"save {{'values': values}} {world.folder}/value")
    assert pickle.loads((world.folder / "value").read_bytes()) == {"values": [1, 2]}
    assert "cannot pickle" in session.run(f"save threading.Lock() {world.folder}/lock")
    assert list(world.folder.glob("lock*")) == []
    with pytest.raises(ValueError, match="exists"):
        session.run(f"save n {world.folder}/value")


@pytest.mark.parametrize(
    ("change", "flag"),
    [("open(__file__, 'w').write('x = 1\\n' * 9)", "has changed"), ("os.unlink(__file__)", "deleted")],
)
def test_source_that_changed_is_flagged(world, broker, change, flag):
    _, session = world.session(f"import os\n{change}\nbreakpoint()")
    assert all(flag in text for text in (session.banner, *map(session.run, ("l", "ll", "w"))))


def test_source_that_changes_during_the_pause_is_shown_as_it_ran(world, paused):
    _, session = paused
    world.write("changed = True\n" * 20)
    assert ("values = [1, 2]" in session.run("ll"), "changed" in session.run("l")) == (True, False)


@pytest.mark.parametrize(
    ("encoding", "head", "end"), [("latin-1", "# coding: latin-1", "\n"), ("utf-8-sig", "#", "\r\n")]
)
def test_sources_as_other_editors_save_them(world, broker, encoding, head, end):
    file = world.folder / "mon café.py"
    file.write_bytes(end.join([head, "word = 'été'", "breakpoint()"]).encode(encoding))
    _, session = world.session(file)
    assert session.run("l").splitlines()[1:] == ["  2  \tword = 'été'", "  3  ->\tbreakpoint()", "[EOF]"]
