"""CI runs this on the oldest Python too, where few other tests load the modules of rarer commands."""

import subprocess
import sys

IMPORT_ALL = """
import importlib, pkgutil, raydbg
for module in pkgutil.walk_packages(raydbg.__path__, "raydbg."):
    try:
        if not module.name.endswith(".__main__"):  # Those run when they are imported.
            importlib.import_module(module.name)
    except ModuleNotFoundError as error:
        print(error.name)
"""
NOT_IN_A_PLAIN_INSTALL = {"mcp", "pydantic", "ray", "torch"}


def test_every_module_can_be_imported():
    ran = subprocess.run([sys.executable, "-c", IMPORT_ALL], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    assert set(ran.stdout.split()) <= NOT_IN_A_PLAIN_INSTALL
