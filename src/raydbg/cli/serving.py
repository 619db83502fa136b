"""Runs `raydbg broker start`: in this terminal, or detached once it is ready."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import signal
import sys
import threading
from typing import Callable

from ..broker.logs import log_to
from ..broker.server import Broker, Options
from ..common.errors import RaydbgError
from ..storage import home, records

_UPLINK_SECONDS = 10.0
_SCRIPT_POLL_SECONDS = 0.5


def serve(options: Options, dap_port: int | None, *, detach: bool) -> None:
    ready = _detach() if detach else lambda: None
    log_to(logging.StreamHandler())
    asyncio.run(_serve(options, dap_port, ready))


async def _serve(options: Options, dap_port: int | None, ready: Callable[[], None]) -> None:
    editors = None
    if dap_port is not None:
        from ..client.frontends.dap import port

        editors = port.listen(dap_port)
    broker = Broker(options)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, broker.stop)
    serving = asyncio.ensure_future(broker.serve())
    record = broker.record
    if editors is not None:
        from ..client.api import Client

        threading.Thread(target=port.serve, args=(Client(record.dialled.reveal()), editors), daemon=True).start()
    if broker.uplink is not None:
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(broker.uplink.tried.wait(), _UPLINK_SECONDS)
    if not broker.recorded and not broker.uplink:
        broker.stop()
        await serving
        raise RaydbgError(
            f"nobody could find a broker that cannot write to {home.path()}; set RAYDBG_HOME to a writable folder"
        )
    editing = f", and for editors on 127.0.0.1:{dap_port}" if dap_port else ""
    print(f"Broker {record.id} is ready on {record.host}:{record.listens_on.port}{editing}.", flush=True)
    _mention_others(record)
    if _batch_script() and os.environ.get("SLURM_EXPORT_ENV", "ALL").partition(",")[0].upper() != "ALL":
        print("note: after `sbatch --export`, srun drops raydbg's variables; use `srun --export=ALL`", file=sys.stderr)
    _stop_after(_batch_script(), broker)
    ready()
    await serving


def _mention_others(ours: records.Record) -> None:
    """Say if another broker runs here. Slurm jobs each have their own; elsewhere, a second is most often a slip."""
    others = [record for record in records.load()[0] if record.local and record.slurm_job == ours.slurm_job]
    if ids := [record.id for record in others if record.id != ours.id and _exists(record.pid)]:
        print(f"note: also running here: {', '.join(ids)}; `raydbg broker stop ID` ends one", file=sys.stderr)


def _batch_script() -> int | None:
    """The pid of the Slurm batch script that started this broker, if one did."""
    pid = os.environ.get("SLURM_TASK_PID", "")
    if pid.isdecimal() and "SLURM_JOB_ID" in os.environ and "SLURM_STEP_ID" not in os.environ and _exists(int(pid)):
        return int(pid)
    return None


def _stop_after(pid: int | None, broker: Broker) -> None:
    """Stop the broker once this process ends. Without cgroups, Slurm would leave it on the node for good."""
    if pid is None:
        return
    if _exists(pid):
        asyncio.get_running_loop().call_later(_SCRIPT_POLL_SECONDS, _stop_after, pid, broker)
    else:
        broker.stop()


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError):
        return False
    return True


def _detach() -> Callable[[], None]:
    """Fork. The parent exits when the child calls the result, or with its status if it fails first."""
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(writing)
        sys.exit(0 if os.read(reading, 1) else os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os.close(reading)
    os.setsid()

    def ready() -> None:
        try:
            log = home.open_private(home.path("broker.log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        except OSError:
            log = os.open(os.devnull, os.O_WRONLY)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.write(writing, b"!")
        os.close(writing)

    return ready
