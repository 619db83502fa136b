"""raydbg run"""

from __future__ import annotations

import os
import signal

import click

from ..common.errors import RaydbgError


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--post-mortem", is_flag=True, help="Also pause where an exception leaves a task or program.")
@click.option(
    "--break", "places", metavar="LOCATION", multiple=True, help="Stop at FILE:LINE or a function. Repeatable."
)
@click.option("--nan", is_flag=True, help="Also pause at the operation that first makes a NaN.")
@click.option("--job-stdin", is_flag=True, help="Give piped input to the job; otherwise it is read as commands.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(post_mortem: bool, places: tuple[str, ...], nan: bool, job_stdin: bool, command: tuple[str, ...]) -> int:
    """Run a job; its breakpoints open a prompt in this terminal.

    Exits with the job's status.

    \b
    Example:
      raydbg run python train.py --epochs 3
    """
    if os.name != "posix":
        raise RaydbgError("raydbg run needs Linux or macOS; run the job there, and use: raydbg attach --ssh HOST")
    import logging

    from ..broker.logs import log_to
    from ..broker.server import BrokerThread, Options
    from ..client.api import Client
    from ..client.frontends.run import hook_check, loop
    from ..client.frontends.run.job import Inherited, Job
    from ..common import locations
    from ..worker_hook import HOOK, NO_HOOK_YET, PROJECT_RUNNERS, UNDER_RUN

    breakpoints = ",".join(map(str, locations.parse_list(",".join(places))))
    inherited = Inherited(job_stdin=job_stdin)
    log_to(logging.NullHandler())
    embedded = BrokerThread(Options(uplink=os.environ.get("RAYDBG_UPLINK", "").strip(), kind="run"))
    try:
        record = embedded.broker.record
        environment = {**os.environ, "PYTHONBREAKPOINT": HOOK}
        environment["RAYDBG_ADDRESS"] = record.address.for_role("worker").reveal()
        if post_mortem:
            environment["RAYDBG_POST_MORTEM"] = "1"
        if nan:
            environment["RAYDBG_NAN"] = "1"
        if breakpoints:
            environment["RAYDBG_BREAK"] = breakpoints
        watching = hook_check.watching(list(command), NO_HOOK_YET, PROJECT_RUNNERS)
        with Client(record.dialled.reveal()) as client, watching as marker_file:
            environment[UNDER_RUN] = marker_file
            status = loop.debug(client, Job(list(command), environment, inherited))
    finally:
        embedded.stop()
    if -status in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # A shell's loop ends only if we die of it too.
        signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status
