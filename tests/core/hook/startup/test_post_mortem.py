import sys

import pytest

FAILS = """
    import multiprocessing, threading
    def lookup(key):
        return {}[key]
    def work(name):
        try:
            lookup(name)
        except KeyError as error:
            raise ValueError(f"no {name}") from error
"""


@pytest.mark.parametrize(
    ("start", "status"),
    [
        ("work('x')", 1),
        ("(thread := threading.Thread(target=work, args='x')).start(); thread.join()", 0),
        ("multiprocessing.get_context('fork').Process(target=work, args='x').start()", 0),
    ],
    ids=["program", "thread", "child"],
)
def test_an_error_pauses_once_where_it_was_raised_and_then_propagates(world, broker, start, status):
    job = world.job(f"{FAILS}    {start}", RAYDBG_POST_MORTEM="yes")
    (entry,) = world.ls(wait=1)
    assert (entry["reason"], entry["exception"], entry["line"]) == ("exception", "ValueError: no x", 8)
    assert "  ValueError: no x\n" in world.cli("ls")
    said = world.attach("all", "exceptions", "exceptions 0", "p key * 2", "c")
    assert all(text in said for text in ("0 KeyError('x')", "job.py(3)lookup()", "'xx'"))
    traceback, saved, notice = job.finish(status).split("raydbg: ")
    assert (traceback.endswith("ValueError: no x\n"), saved.count("\n"), notice.count("\n")) == (True, 1, 1)


@pytest.mark.parametrize("source", ["raise SystemExit(1)", "try: 1 / 0\nexcept Exception: raise SystemExit(1)"])
def test_an_exit_is_no_failure(world, broker, source):
    assert world.job(source, RAYDBG_POST_MORTEM="1").finish(1) == ""


def test_post_mortem_called_by_hand(world, broker):
    job, session = world.session(
        f"{FAILS}    import raydbg\n    try: work('x')\n    except ValueError: raydbg.post_mortem()\n    print('on')"
    )
    assert session.run("'$name', $_exception") == "('$name', ValueError('no x'))\n"
    session.run("n")
    assert job.finish().endswith("on\n")


def test_under_raydbg_run(world):
    terminal = world.terminal("raydbg", "run", "--post-mortem", sys.executable, world.write(f"{FAILS}    work('x')"))
    terminal.enter("name * 3")
    terminal.enter("c")
    assert "'xxx'" in terminal.finish(1)
