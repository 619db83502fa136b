"""`python -m raydbg.retry` and `raydbg retry`, on plain processes."""

import json
import re
import sys

import pytest

from tests.support import hangs
from tests.support.world import eventually

from .support import edit, failures, under_retry

EVALUATE = """
    done = []
    def evaluate(step):
        done.append("evaluate")
        return step // divisor
    def main():
        try:
            for epoch in range(3):
                done.append(evaluate(epoch))
        finally:
            say("cleaned up")
    main()
    say(done)
"""


def test_a_variable_is_set_and_only_the_statement_runs_again(world, broker):
    job = under_retry(world, EVALUATE)
    (pause,) = failures(world)
    assert (pause.function, pause.exception) == ("evaluate", "NameError: name 'divisor' is not defined")
    assert "cleaned up" not in job.output
    said = world.cli("retry", "all", "--dry-run")
    assert "Running `return step // divisor` (job.py:" in said
    world.cli("retry", "all")  # Nothing is fixed yet.
    job.says("retry: Running")
    failures(world)
    assert "has changed" not in (shown := world.attach("all", "ll", "global divisor; divisor = 1", "retry"))
    assert "Running `return step // divisor`" in shown
    assert job.finish().endswith("cleaned up\n['evaluate', 0, 'evaluate', 1, 'evaluate', 2]\n")


def test_a_function_is_reloaded_at_the_prompt_and_called_again(world, broker):
    job = under_retry(world, EVALUATE)
    failures(world)
    terminal = world.terminal("raydbg", "attach")
    terminal.shows("and then `retry`")
    terminal.prompts()
    terminal.enter(f"reload {edit(world, 'job.py', '// divisor', '* 2')}")
    terminal.shows("changed  evaluate")
    terminal.type("retry\r")
    terminal.shows("Calling evaluate() again")
    assert job.finish().endswith("['evaluate', 'evaluate', 0, 'evaluate', 2, 'evaluate', 4]\n")


def test_the_caller_runs_again_if_the_arguments_are_gone_or_the_fix_is_there(world, broker):
    source = """
        def scale(x, by):
            x = x * 10
            return x * by + offest
        def report(x):
            return scale(x, None)
        say(report(1))
    """
    job = under_retry(world, source)
    failures(world)
    world.cli("reload", edit(world, "job.py", "None", "2"))
    assert "Calling report() again" in world.cli("retry", "all")
    job.says("NameError")
    failures(world)
    world.cli("reload", edit(world, "job.py", "offest", "1"))
    assert "Leaving scale(), and running all of `return scale(x, 2)`" in world.cli("retry", "all")
    assert job.finish().endswith("21\n")


def test_a_training_loop_is_not_started_over_unasked(world, broker):
    source = """
        def main():
            total = 0
            for epoch in range(3):
                total += 1
                shown = totl * 2
                say(f"epoch {epoch}: {shown}")
            if shwn:
                say("done")
        main()
    """
    job = under_retry(world, source)
    failures(world)
    world.cli("reload", edit(world, "job.py", "totl", "total", "shwn", "shown"))
    said = world.cli("retry", "all")
    assert "Running `shown = total * 2` in place of" in said and "would repeat the training loop" in said
    job.says("name 'shwn'")
    assert re.findall("epoch .*", job.output) == ["epoch 0: 2", "epoch 1: 4", "epoch 2: 6"]
    failures(world)
    assert "add --start-over" in world.error("retry", "all")
    world.cli("retry", "all", "--start-over")
    assert job.finish().endswith("epoch 0: 2\nepoch 1: 4\nepoch 2: 6\ndone\n")


def test_a_statement_with_an_effect_is_replaced_only_once(world, broker):
    source = """
        def update(model):
            model.zero_grad
        def main():
            batches = iter(range(9))
            for step in range(2):
                update(type("Model", (), {"zero_grad": None}))
                batch = next(batches).rael
        main()
    """
    job = under_retry(world, source)
    failures(world)
    world.cli("reload", edit(world, "job.py", "batch = next(batches).rael", "other = next(batches).real"))
    assert "sets the same variables" in world.cli("retry", "all", "--dry-run")
    world.cli("reload", edit(world, "job.py", "other", "batch"))
    said = world.cli("retry", "all")
    assert "only now, since the old one calls next() first" in said and "repeat the training loop" in said
    eventually(lambda: job.output.count("raised AttributeError") == 2)


def test_a_script_is_mended_at_its_top_level(world, broker):
    job = under_retry(world, "for step in range(2):\n    half = step / tow\n    say(half)")
    failures(world)
    world.cli("reload", edit(world, "job.py", "tow", "2"), status=1)
    world.cli("retry", "all")
    assert job.finish().endswith("0.0\n0.5\n")


SEES = """
    import __main__, inspect, warnings
    import helper
    class Late:
        def __del__(self):
            helper.close()
    late = Late()
    say((sys.argv, sys.path[0], __file__, __main__.__spec__, inspect.getsource(helper.close), __doc__))
    say(sorted(name for name in globals() if "raydbg" not in name))
    helper.fail()
"""
HELPER = """
    import warnings
    def close():
        try:
            nothing
        except NameError:
            pass
    def fail():
        warnings.warn("soon", stacklevel=2)
        try:
            return [1][
                2
            ]
        finally:
            print("finally", flush=True)
"""


def test_continue_and_the_time_out_give_what_python_gives(world, broker):
    world.write(HELPER, "project/helper.py")
    hangs.write(world, SEES, name="project/job.py")
    arguments = "project/job.py", "-m", "--lr", "1"
    plain = world.start(sys.executable, *arguments).finish(1)
    quiet = {"RAYDBG_TIMEOUT": "0", "RAYDBG_SNAPSHOTS": "0"}
    assert world.start(sys.executable, "-m", "raydbg.retry", *arguments, env=quiet).finish(1) == plain
    for timeout in ("1", "1h"):
        job = world.start(sys.executable, "-m", "raydbg.retry", *arguments, env={"RAYDBG_TIMEOUT": timeout})
        if timeout == "1h":
            failures(world)
            world.cli("continue", "all")
        assert plain[plain.index("finally\n") :] in job.finish(1)
        assert job.output.count("raised IndexError") == 1
    assert {listed["cause"] for listed in json.loads(world.cli("snapshots", "--json"))} >= {"exception"}


@pytest.mark.parametrize("source", ["raise KeyboardInterrupt", "import atexit\natexit.register(lambda: 1 / 0)"])
def test_an_interrupt_and_an_error_at_exit_end_as_in_python(world, source):
    script, status = world.write(source, "job.py"), -2 if "Interrupt" in source else 0
    outputs = [world.start(sys.executable, *prefix, script).finish(status) for prefix in ((), ("-m", "raydbg.retry"))]
    assert re.sub("0x\\w+", "", outputs[0]) == re.sub("0x\\w+", "", outputs[1])


def test_what_the_script_starts_is_covered(world, broker):
    world.write("import sys\nprint('child', sys.argv[1:], 1 // missing)", "child.py")
    source = """
        import multiprocessing, subprocess
        def work():
            say(f"spawned {1 // missing}")
        if __name__ == "__main__":
            subprocess.run([sys.executable, "-u", "child.py", "x"], check=True)
            multiprocessing.get_context("spawn").Process(target=work).start()
    """
    job = under_retry(world, source)
    for output in ("child ['x'] 1", "spawned 1"):
        failures(world)
        world.attach("all", "global missing; missing = 1", "retry")
        job.says(output)
    job.finish()


def test_retry_says_why_it_cannot(world, broker):
    assert (
        "usage: python -m raydbg.retry" in world.run(sys.executable, "-m", "raydbg.retry", "absent.py", status=2).stderr
    )
    job = world.job("breakpoint()\n1 / 0", RAYDBG_POST_MORTEM="1")
    failures(world)
    assert "nothing has failed here" in world.error("retry", "all")
    world.cli("continue", "all")
    job.says("raised ZeroDivisionError")
    assert "only a job under `python -m raydbg.retry`" in world.error("retry", "all")
    under_retry(world, "1 / 0", name="other.py")
    failures(world, 2)
    assert "2 jobs match; say which one to retry" in world.error("retry", "all")


def test_eval_says_that_it_has_cut_an_expression_short(world, broker):
    world.job("import time\nbreakpoint()")
    failures(world)
    said = world.cli("eval", "all", "[time.sleep(0.1) for _ in range(600)]", "--deadline", "1s", status=1)
    assert "so it was interrupted, and its work is unfinished" in said
