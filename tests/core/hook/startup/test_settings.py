"""No setting is ignored in silence, however and whenever it was set."""

import re
import sys

import pytest

from raydbg.worker_hook import SETTINGS
from tests.support import inside
from tests.support.world import HOOK, ROOT

FAILS = "def mean(values):\n    return sum(values) / len(values)\nbreakpoint()\nmean([])"
IS_LOADED = "import sys; print('raydbg' in sys.modules)"


def python(world, source, **variables):
    return world.start(sys.executable, world.write(source), env=variables)


def test_post_mortem_alone_also_takes_breakpoints(world, broker):
    job = python(world, FAILS, RAYDBG_POST_MORTEM="1")
    assert world.ls(wait=1)[0]["line"] == 3
    world.cli("continue", "all")
    assert world.ls(wait=1)[0]["exception"].startswith("ZeroDivisionError")
    world.cli("continue", "all")
    job.finish(1)


@pytest.mark.parametrize(("choice", "printed"), [("0", ""), ("os.getpid", ""), ("builtins.print", "\n")])
def test_the_users_own_choice_of_breakpoint_stays(world, broker, choice, printed):
    source = f"import os, pdb\nprint(os.environ['PYTHONBREAKPOINT'], pdb.set_trace.__module__)\n{FAILS}"
    job = python(world, source, RAYDBG_POST_MORTEM="1", PYTHONBREAKPOINT=choice)
    assert world.ls(wait=1)[0]["reason"] == "exception"
    world.cli("continue", "all")
    assert job.finish(1).startswith(f"{choice} pdb\n{printed}Traceback")


def test_watch_alone(world, broker):
    job = python(world, "import time\nwaiting = True\nwhile waiting:\n    time.sleep(0.01)", RAYDBG_WATCH="yes")
    world.ls("--running", wait=1)
    world.cli("pause", "all")
    world.attach("all", "waiting = False", "c")
    job.finish()


@pytest.mark.parametrize(
    ("at_start", "then"), [({}, "; import raydbg; raydbg.install()"), (HOOK, "")], ids=["no hook", "hook"]
)
def test_a_setting_that_the_program_makes_itself(world, broker, at_start, then):
    job = python(world, f"import os\nos.environ['RAYDBG_POST_MORTEM'] = '1'{then}\n1 / 0", **at_start)
    assert world.ls(wait=1)[0]["line"] == 3
    world.cli("continue", "all")
    job.finish(1)


def test_settings_that_are_off_turn_nothing_on(world):
    source = "import os, sys; print(sys.breakpointhook is sys.__breakpointhook__, os.environ.get('PYTHONBREAKPOINT'))"
    assert python(world, source, RAYDBG_WATCH="0", RAYDBG_POST_MORTEM="off").finish() == "True None\n"


def test_the_other_settings_load_nothing(world):
    active = "WATCH", "POST_MORTEM", "RETRY", "BREAK", "NAN"
    passive = {f"RAYDBG_{name}": "1" for name in SETTINGS if name not in active}
    assert python(world, f"import os; os.environ['OTHER'] = 'raydbg.x'; {IS_LOADED}", **passive).finish() == "False\n"


def test_the_manual_lists_every_setting():
    assert set(re.findall(r"(?m)^\| `RAYDBG_(\w+)", (ROOT / "docs/reference.md").read_text())) == set(SETTINGS)


@pytest.mark.parametrize("others", [{}, HOOK], ids=["no hook", "hook"])
def test_a_mistyped_name_gets_one_warning_in_a_whole_tree_of_processes(world, others):
    source = """
        import os, subprocess, sys
        subprocess.run([sys.executable, "-c", "pass"])
        os.environ["RAYDBG_ZZZ"] = "1"
    """
    warnings = ["raydbg: RAYDBG_POSTMORTEM is ignored, since it is not a setting; did you mean RAYDBG_POST_MORTEM?"]
    if others:
        warnings.append("raydbg: RAYDBG_ZZZ is ignored, since it is not a setting; docs/reference.md lists them")
    assert python(world, source, RAYDBG_POSTMORTEM="1", **others).finish().splitlines() == warnings


def test_what_kubernetes_sets_for_a_service_of_our_name_gets_no_warning(world):
    names = ("KUBERNETES_SERVICE_HOST", "RAYDBG_SERVICE_HOST", "RAYDBG_PORT", "RAYDBG_BROKER_PORT_7677_TCP_ADDR")
    assert python(world, "pass", **dict.fromkeys(names, "10.0.0.1")).finish() == ""


def test_a_bad_value_alone_gets_its_warning(world):
    assert "RAYDBG_WATCH is ignored" in python(world, "pass", RAYDBG_WATCH="maybe").finish()


def test_run_says_what_to_do_in_a_project_that_lacks_raydbg(world):
    world.write('[project]\nname = "mine"\nversion = "1"\nrequires-python = ">=3.9"', "pyproject.toml")
    world.write("breakpoint()\nprint('ran')")
    offline = {"UV_OFFLINE": "1", "UV_PYTHON": sys.executable, "UV_NO_CACHE": "1", "VIRTUAL_ENV": ""}
    done = world.run("raydbg", "run", "uv", "run", "python", "job.py", env=offline)
    assert (done.stdout, "`uv add --dev PATH`" in done.stderr) == ("ran\n", True)
    assert world.run("raydbg", "run", "python", "-c", "pass").stderr == ""


def test_a_program_can_turn_pauses_off_and_on_again(world, broker):
    source = """
        import os
        os.environ.update(PYTHONBREAKPOINT="0", RAYDBG_POST_MORTEM="0")
        breakpoint()
        os.environ["PYTHONBREAKPOINT"] = "raydbg.set_trace"
        breakpoint()
        1 / 0
    """
    job = python(world, source, RAYDBG_POST_MORTEM="1", **HOOK)
    assert world.ls(wait=1)[0]["line"] == 5
    world.cli("continue", "all")
    job.finish(1)


@pytest.mark.provokes_faults
@pytest.mark.parametrize(("value", "is_shown"), [("1", True), ("0", False), ("", False)])
def test_debug_adds_the_traceback_of_a_fault_of_ours(world, value, is_shown):
    triggers = inside.module("raydbg.worker_hook.core.process.triggers")
    source = f"{triggers}.at_breakpoint = lambda *_: {{}}['a bug']\nbreakpoint()\nprint('ran on')"
    said = world.job(source, RAYDBG_DEBUG=value).finish()
    assert ("KeyError: a bug" in said, "ran on" in said) == (True, True)
    assert ("entry_points.py" in said, bool(world.fault_tracebacks())) == (is_shown, is_shown)


def test_ranks_holds_back_the_jobs_own_stops_and_not_what_a_client_sets(world, broker):
    source = "import time\nbreakpoint()\nprint('up')\nwhile True:\n    time.sleep(0.01)\n    step = 1"
    job = world.job(source, RANK="1", WORLD_SIZE="2", RAYDBG_RANKS="0", RAYDBG_BREAK="job.py:5")
    assert "RAYDBG_RANKS leaves it out" in job.says("up")
    world.cli("break", "job.py:6")
    assert [(pause["rank"], pause["line"]) for pause in world.ls(wait=1)] == [(1, 6)]
