"""Variables cross no network in clear, no token lies in Ray's store, and no other user reaches the editors' port."""

import base64
import contextlib
import os
import subprocess
import sys
import zlib

from raydbg.client.frontends.dap import port
from tests.support.world import BIN, need

# Stands for srun: it runs the rest of its command line, and keeps a copy of all that passes through.
TAP = """#!/bin/bash
while [[ $1 == --* ]]; do shift; done
export SLURMD_NODENAME=n1 SLURM_STEP_ID=3
exec "$@" < <(tee -a FOLDER/tapped) > >(tee -a FOLDER/tapped)
"""
JOB = "import time\nword = 'a-value-of-the-job'\nprint('up')\nwhile True: time.sleep(0.05)"


def program(world, name, text):
    world.write(text.replace("FOLDER", str(world.folder)), f"bin/{name}").chmod(0o755)
    return str(world.folder / "bin" / name)


def overheard(world):
    """All that an eavesdropper gets by undoing base64 and compression."""
    tapped = (world.folder / "tapped").read_bytes()
    found = [tapped]
    for line in tapped.splitlines():
        with contextlib.suppress(ValueError, zlib.error):
            found.append(base64.b64decode(line.rpartition(b" ")[2]))
            found.append(zlib.decompressobj().decompress(found[-1]))
    assert len(tapped) > 500
    return b"".join(found)


def test_node_agents_in_a_slurm_step_encrypt_their_traffic(world):
    program(world, "srun", TAP)
    program(world, "squeue", "#!/bin/sh\necho 7 7 n1 train")
    program(world, "scontrol", "#!/bin/sh\necho n1")
    world.job(JOB, SLURM_JOB_ID="7", SLURMD_NODENAME="n1").says("up")
    path = {"PATH": f"{world.folder}/bin:{world.env['PATH']}"}
    assert "A-VALUE-OF-THE-JOB" in world.cli("eval", "job=7", "word.upper()", "--running", env=path)
    assert not any(part in overheard(world) for part in (b"A-VALUE", b"word.upper", b"job.py"))


def test_a_route_through_srun_is_encrypted(world, broker):
    world.job(JOB.replace("print('up')", "breakpoint()"))
    world.ls(wait=1)
    route = ("--via", program(world, "in-job", TAP), "--remote-command", str(BIN / "raydbg"))
    assert "A-VALUE-OF-THE-JOB" in world.cli("attach", *route, "-c", "p word.upper()")
    assert not any(part in overheard(world) for part in (b"A-VALUE", b"word.upper", b"job.py"))


def test_off_linux_the_editors_port_asks_whose_process_has_the_other_end():
    need(os.geteuid() == 0, "root, to act as another user")
    dial = (
        "import os, socket, sys; os.setuid(int(sys.argv[2])); s = socket.create_connection(('127.0.0.1', sys.argv[1]))"
    )
    with port.listen(0) as listener:
        for user, is_let_in in ((0, True), (65534, False)):
            command = [sys.executable, "-c", f"import encodings.idna; {dial}; s.recv(1)"]
            with subprocess.Popen([*command, str(listener.getsockname()[1]), str(user)]):
                accepted, peer = listener.accept()
                with accepted:
                    assert port.is_of_own_process(peer, listener.getsockname()) == is_let_in
