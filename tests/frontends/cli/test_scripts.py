"""What a script can rely on: exit statuses, standard output, --json and --timeout."""

import json
import uuid

import click
import pytest

from raydbg.cli import cli
from tests.support import loops
from tests.support.world import TIMEOUT

JOB = """
    def train(loss):
        text = "x" * 200_000
        breakpoint()
        raise ValueError("late")
    train(0.5)
"""


@pytest.fixture
def paused(world, broker):
    job = world.job(JOB)
    world.ls(wait=1)
    return job


def failure(world, *arguments, status=1):
    return json.loads(world.cli(*arguments, "--json", status=status))


def test_a_failed_command_stops_the_script_and_keeps_the_pause(world, paused):
    for arguments, options in (
        (("-c", "p loss", "-c", "save loss /absent/x", "-c", "continue"), {}),
        (("-c", "p loss ;; 1 / 0 ;; continue"), {}),
        (("--group", "-c", "p loss", "-c", "1 / 0", "-c", "continue"), {}),
        ((), {"input": "p loss\nup 7x\ncontinue\n"}),
    ):
        done = world.run("raydbg", "attach", "all", *arguments, status=1, **options)
        assert [line for line in done.stdout.splitlines() if line[0] != "["] == ["0.5"]
        assert "` failed: " in done.stderr
        assert len(world.ls()) == 1
    found = failure(world, "attach", "-c", "p loss", "-c", "p nope", "-c", "c")
    assert (found["code"], found["not_run"], found["commands"][0]["output"]) == ("command_failed", ["c"], "0.5\n")
    assert found["commands"][1]["error"] == "NameError: name 'nope' is not defined"
    assert world.cli("attach", "--keep-going", "-c", "p nope", "-c", "p loss", "-c", "c", status=1).startswith("0.5\n")
    paused.finish(1)
    assert world.run("raydbg", "open", "-c", "p loss", "-c", "p nope", "-c", "p 1", status=1).stdout == "0.5\n"
    assert "ValueError: late" in world.cli("open")


def test_an_empty_line_repeats_nothing(world, paused):
    assert world.cli("attach", input="loss *= 2\n\n\np loss\n\n") == "1.0\n"


def test_a_source_that_has_changed_is_no_failure(world, paused):
    (world.folder / "job.py").write_text("\n" * 9)
    assert "has changed" in world.run("raydbg", "attach", "-c", "w", "-c", "l").stderr


def test_a_value_that_is_cut_says_so_and_the_limit_can_be_set(world, paused):
    saved = json.loads(world.cli("snapshot", "all", "--json"))[0]["value"]
    for limit, is_cut in (((), True), (("--max-chars", "10"), True), (("--max-chars", "900000"), False)):
        (group,) = json.loads(world.cli("eval", "all", "text", "--json", *limit))
        (answer,) = json.loads(world.cli("attach", "-c", "p text", "--json", *limit))["commands"]
        assert (group["cut"], answer["cut"]) == (is_cut, is_cut)
        assert (group["value"].count("x") == 200_000, answer["output"].count("x") == 200_000) == (not is_cut,) * 2
    assert world.cli("attach", "-c", "p text", "--max-chars", "4") == "'xxx"
    (answer,) = json.loads(world.cli("open", saved, "-c", "p 'x' * 9", "--json", "--max-chars", "4"))["commands"]
    assert (answer["output"], answer["cut"]) == ("'xxx", True)
    assert failure(world, "eval", "all", "1", "--max-chars", "0", status=2)["code"] == "bad_input"


def commands_of(group):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield from commands_of(command) if isinstance(command, click.Group) else [command]


def test_every_command_that_answers_takes_json_and_every_one_that_waits_a_timeout():
    options = {
        command.name: {option for param in command.params for option in param.opts} for command in commands_of(cli)
    }
    serving = {"run", "dap", "mcp", "pipe", "start"}
    assert {name for name in options if "--json" not in options[name]} == serving
    assert {name for name in options if "--timeout" not in options[name]} == serving | {"template", "vscode"}


def test_failures_have_a_code(world):
    for arguments in (["ls"], ["why"], ["breakpoints"], ["clear", "all"], ["broker", "stop"]):
        assert failure(world, *arguments, status=3)["code"] == "no_broker"
    world.broker()
    for arguments, status, code in (
        (("continue", "all"), 1, "no_match"),
        (("pause", "all"), 1, "no_match"),
        (("open",), 1, "no_match"),
        (("ls", "--nope"), 2, "bad_input"),
        (("ls", "rank=x"), 2, "bad_input"),
        (("ls", "--wait", "1", "--timeout", "0.2"), 1, "timeout"),
        (("attach", "-c", "w", "--timeout", "0.5"), 1, "timeout"),
    ):
        found = failure(world, *arguments, status=status)
        assert (found["code"], bool(found["error"])) == (code, True)


def test_the_other_commands_answer_in_json(world, broker):
    job = loops.start(world, loops.ONE_LOOP, TORCHELASTIC_RUN_ID=(run := str(uuid.uuid4())), RANK="0")

    def ask(*arguments):
        return json.loads(world.cli(*arguments, "--json", "--timeout", TIMEOUT))

    assert [listed["id"] for listed in ask("jobs")] == [run[:8]]
    assert failure(world, "why", "--sample", "60s", "--timeout", "1s")["code"] == "timeout"
    armed = ask("break", loops.at(world, "total += step"))
    world.ls(wait=1)
    wait = "while not os.path.exists('enough'): time.sleep(0.01)"
    found = failure(world, "attach", "-c", "p 42", "-c", wait, "-c", "c", "--timeout", "5s")
    world.write("", "enough")
    assert (found["code"], found["commands"][0]["output"], found["not_run"]) == ("timeout", "42\n", ["c"])
    assert [cleared["id"] for cleared in ask("clear", "all")] == [armed["id"]]
    assert ask("continue", f"job={run[:8]}")[0]["value"] == "continued"
    assert ask("pause", "all")[0]["value"].startswith("paused at")
    ask("continue", "all")
    assert len(ask("broker", "stop")) == 1
    loops.finish(world, job)
