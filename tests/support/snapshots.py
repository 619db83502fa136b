"""Reads the snapshots of a test's world, and makes one of chosen values in this process."""

import contextlib
import json
import re
import sys
import zipfile

from raydbg.client.features.snapshots.contents import Contents
from raydbg.protocol.features import snapshots
from raydbg.protocol.ls_entry import Entry
from raydbg.worker_hook.features.snapshots import writer
from raydbg.worker_hook.features.snapshots.state import Subject


def listed(world, *arguments, **options):
    return json.loads(world.cli("snapshots", "--json", *arguments, **options))


def named_in(log):
    """The ids or paths that a job's log says to open."""
    return re.findall(r"saved a snapshot\. Open it with: raydbg open (\S+)", log)


def ask(world, *commands, which=None):
    with world.client().open(which) as session:
        return [session.run(command).rstrip("\n") for command in commands]


def without(world, *modules):
    """Variables under which these modules cannot be imported."""
    for name in modules:
        world.write(f"raise ImportError('this laptop has no {name}')", f"absent/{name}.py")
    return {"PYTHONPATH": str(world.folder / "absent")} if modules else {}


@contextlib.contextmanager
def round_trip(path, value):
    """Gives what stands for `value` at the prompt."""
    with opened(path, value) as (_, read):
        yield read


@contextlib.contextmanager
def opened(path, value, data_bytes=snapshots.DATA_BYTES):
    frame = eval("lambda value: frame()", {"frame": sys._getframe})(value)
    header = snapshots.Header(snapshots.FORMAT, Entry("k3x9bbb"), snapshots.REQUEST, 0.0)
    path.write_bytes(b"")
    saving = writer.Work()
    writer.write(str(path), header, writer.read(Subject([("main", [(frame, 1)])]), saving), data_bytes, saving)
    with contextlib.closing(Contents(str(path))) as contents:
        yield contents, contents.values(contents.saved_names(contents.state.threads[0].frames[0])["value"])


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path
