"""Functions that cloudpickle sends to another process."""

import sys

import pytest

from tests.support.editor import Gateway
from tests.support.world import HOOK

SENDER = """
    import cloudpickle, helper
    def work(value):
        breakpoint()  # A comment that only the source has.
        value = other(value)
        return value
    other = helper.make()
    open("work.pickle", "wb").write(cloudpickle.dumps(work))
"""
HELPER = """
    def make():
        def other(value):
            value += 1
            value += 2  # From another file.
            return value
        return other
"""
RECEIVER = "import pickle; print('result', pickle.load(open('work.pickle', 'rb'))(1))"


def send(world, variables):
    """Pickle the sender's function, then delete the sender's files, so that the receiver has none of them."""
    files = [world.write(SENDER, "project/sender.py"), world.write(HELPER, "project/helper.py")]
    by_value = "import cloudpickle, helper, runpy; cloudpickle.register_pickle_by_value(helper); "
    command = f"{by_value} runpy.run_path({str(files[0])!r}, run_name='__main__')"
    world.run(sys.executable, "-c", command, env={**variables, "PYTHONPATH": "project", "PYTHONHASHSEED": "0"})
    for file in files:
        file.unlink()
    return (world.folder / "work.pickle").read_bytes()


def test_source_places_and_breakpoints_are_those_of_the_senders_files(world, broker):
    assert send(world, {}) == send(world, HOOK)
    job, session = world.session(RECEIVER)
    assert session.entry.where == "sender.py:3"
    assert all("only the source has" in session.run(command) for command in ("l", "ll", "w"))
    assert "sender.py:5" in session.run("b 5")
    assert "sender.py(5)work()" in session.run("c")  # Not at line 5 of the other file.
    session.run("value = 42;; c")
    assert "result 42" in job.finish()


def test_a_step_into_another_files_function_and_back(world, broker):
    send(world, HOOK)
    _, session = world.session(RECEIVER)
    assert "helper.py(2)other()" in session.run("n") + session.run("s")
    assert "From another file" in session.run("ll")
    session.run("up")
    assert "only the source has" in session.run("ll")


def test_in_an_editor(world, broker):
    send(world, HOOK)
    world.job(RECEIVER)
    editor = Gateway(world).editor().attach()
    assert editor.stop() == ("work", 3)
    source = editor.frames[0]["source"]
    shown = editor.ask("source", source=source, sourceReference=source["sourceReference"])
    assert (source["name"], "only the source has" in shown["content"]) == ("sender.py", True)


def test_with_no_hook_in_the_sender_it_says_why_there_is_none(world, broker):
    send(world, {})
    _, session = world.session(RECEIVER)
    assert any(text in session.run("l") for text in ("its sender needs the hook", "is not on this node"))


@pytest.mark.parametrize("home", ["usual", "unwritable"])
def test_joblib(world, broker, home):
    elsewhere = {"RAYDBG_HOME": "/proc/none", "RAYDBG_ADDRESS": world.address("worker")} if home != "usual" else {}
    source = """
        import joblib
        def work(value):
            breakpoint()
            return value
        print("result", joblib.Parallel(2)([joblib.delayed(work)(1)]))
    """
    job = world.job(source, **elsewhere)
    world.ls(wait=1)
    said = world.attach("work", "ll", "value = 2", "c")
    assert "def work(value)" in said or home == "unwritable"
    assert ("result [2]" in job.finish(), "the job goes on" in job.output) == (True, False)
