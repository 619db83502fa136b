"""Asks about jobs that do not run."""

import json
import re
import shutil
from pathlib import Path


def copy_training(world):
    return shutil.copy(Path(__file__).with_name("training.py"), world.folder / "train.py")


def why(world, *selector, verdict="ended", **options):
    found = json.loads(world.cli("why", "--json", *selector, **options))
    print(found["text"])
    assert found["verdict"] == verdict
    return found


def says(found, *patterns):
    """Check that the verdict's text has these, in this order."""
    assert re.search(".*".join(patterns), found["text"], re.DOTALL)


def follow(world, found, *commands):
    """Run the verdict's next command, which must open a snapshot."""
    assert found["next"].startswith("raydbg open ")
    return world.script(*found["next"].split()[1:], *(f"-c{command}" for command in commands))


def saved(world, *selector):
    return json.loads(world.cli("snapshots", "--json", *selector))


def states(world):
    return {job["id"]: job["state"] for job in json.loads(world.cli("jobs", "--ended", "--json"))}
