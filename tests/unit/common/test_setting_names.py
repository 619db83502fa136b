"""Start-up has copies of the table of settings, and the reference a row for each."""

import re
import runpy

from raydbg import worker_hook
from raydbg.common import setting_names
from tests.support.world import ROOT

NAMES = [setting.name for setting in setting_names.SETTINGS]


def test_the_hooks_copies():
    assert [f"RAYDBG_{name}" for name in worker_hook.SETTINGS] == NAMES
    assert worker_hook.TURN_THE_HOOK_ON == setting_names.TURN_THE_HOOK_ON


def test_start_up_passes_over_just_those_that_do_not_turn_the_hook_on():
    passive = runpy.run_path(str(ROOT / "src" / "_raydbg_startup.py"))["_PASSIVE"]
    assert {f"RAYDBG_{name}" for name in passive} == set(NAMES) - set(setting_names.TURN_THE_HOOK_ON)


def test_the_reference_has_each():
    assert set(NAMES) <= set(re.findall(r"^\| `(RAYDBG_\w+)", (ROOT / "docs" / "reference.md").read_text(), re.M))
