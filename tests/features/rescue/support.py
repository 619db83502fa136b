"""A project with two copies: the one that the job runs, and the laptop's, which is edited."""

import sys

from tests.support import hangs
from tests.support.world import HOOK, TIMEOUT


def edit(world, name, *edits, in_place=False):
    """Make these replacements in the laptop's copy of the file, and give its path."""
    copy = world.folder / name if in_place else world.folder / "laptop" / name
    text = (copy if copy.exists() else world.folder / name).read_text()
    for old, new in zip(edits[::2], edits[1::2]):
        assert old in text
        text = text.replace(old, new)
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_text(text)
    return copy


def under_retry(world, *parts, name="job.py", **variables):
    return world.start(sys.executable, "-m", "raydbg.retry", hangs.write(world, *parts, name=name), env=variables)


def torchrun(world, script, *arguments, size=2, retry=False, **variables):
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command += ["--nproc-per-node", size, *(["-m", "raydbg.retry"] if retry else []), script, *arguments]
    return world.start(*command, env={**HOOK, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", **variables})


def failures(world, how_many=1):
    return world.client().ls(wait=how_many, timeout=TIMEOUT)
