"""Every row of the table of patches survives a new argument of its library's, and a fault in its own callback."""

import copy
import inspect

import pytest

from raydbg.worker_hook.runtime import guard, on_import
from raydbg.worker_hook.startup import boot, patches

ARGUMENTS, OPTIONS = (1, None, "new"), {"self": 2, "new": 3}


@pytest.fixture(params=[*patches.ALWAYS, *(f"debugger of {library}" for library in patches.FOR_BREAKPOINTS)])
def rows(request, monkeypatch):
    """One library's rows. None of them is applied."""
    monkeypatch.setattr(on_import, "call", lambda module, callback: None)
    monkeypatch.setenv("RAYDBG_POST_MORTEM", "1")  # Some rows are there only then.
    if request.param in patches.ALWAYS:
        return patches.ALWAYS[request.param]()
    return patches.FOR_BREAKPOINTS[request.param.removeprefix("debugger of ")](boot.set_trace)


def spoil_and_fail(call):
    call.arguments[:], call.result = [], "spoilt"
    call.options.clear()
    raise KeyError("ours")


def echo(*arguments, **options):
    return arguments, options


def test_a_callback_that_raises_costs_a_warning_that_names_the_row_and_the_call_still_runs(rows, monkeypatch):
    warnings = []
    monkeypatch.setattr(guard, "warn", warnings.append)
    for row in rows:
        if row.replace is not None:
            continue
        faulty = copy.copy(row)
        faulty.before, faulty.after = row.before and spoil_and_fail, row.after and spoil_and_fail
        warnings.clear()
        assert faulty.wrap(echo)(*ARGUMENTS, **OPTIONS) == (ARGUMENTS, OPTIONS), row.name
        assert f"{row.module}.{row.name} is not as raydbg knows it" in "".join(warnings), row.name


def test_what_replaces_a_function_takes_any_arguments(rows):
    for row in rows:
        if row.replace is not None:
            inspect.signature(getattr(row.replace, "__func__", row.replace)).bind(*ARGUMENTS, new=3)
