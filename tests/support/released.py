"""The released raydbg, built from this repository's history, to run beside today's."""

import subprocess
import sys
import zipfile

from .world import ROOT, need

COMMIT = "a83ce8f"


def build(folder):
    """Returns the variables under which a process imports the released raydbg in place of the installed one."""
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
    need(archive.returncode == 0, f"a git clone that has the commit {COMMIT}")
    source, installed = folder / "source", folder / "released"
    source.mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=source, check=True)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "--target", "wheel"], cwd=source, check=True)
    (wheel,) = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as files:
        files.extractall(installed)
    subprocess.run([sys.executable, "-m", "compileall", "-q", installed], check=True)
    return {"PYTHONPATH": str(installed)}
