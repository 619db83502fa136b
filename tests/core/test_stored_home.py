"""What version 1 stored in RAYDBG_HOME is still understood, whole."""

import shutil

from raydbg.storage import records
from tests.support.world import ROOT

V1 = ROOT / "tests" / "data" / "v1"


def test_a_stored_home(world):
    shutil.copytree(V1 / "home", world.home)
    for file in world.home.rglob("*"):
        file.chmod(0o700 if file.is_dir() else 0o600)
    (stored,), problems = records.load()
    assert (stored.host, stored.listens_on.port, stored.kind, problems) == ("n2", 40112, "manual", [])
    stored.remove()
    world.broker()
    address = world.address()
    assert (stored.address.token in address, stored.address.pin in address) == (True, True)
    world.job("loss = 0.125\nbreakpoint()")
    terminal = world.terminal("raydbg", "attach")
    terminal.prompts()
    terminal.type("\x12loss")
    terminal.shows("p loss")
    assert "through env" in world.cli("disconnect")
