"""Notes a rank that a signal has killed. That rank saves nothing, and its peers only lose their connections."""

from __future__ import annotations

from ...integrations import launchers

_SECONDS = 5.0


def note(error: BaseException | None, heard_at: float, is_main_program: bool, ends_process: bool) -> None:
    if (killed := launchers.killed_rank(error)) is None:
        return
    import contextlib
    import dataclasses
    import time

    from ....protocol.features.ended import KilledProcess
    from ....storage import killed_processes
    from ...core.inspection import runs
    from ...integrations import describe
    from ...runtime import settings, threads

    launcher = describe.process("")
    entry = dataclasses.replace(launcher, name=killed.program, pid=killed.pid, rank=killed.rank, world=None)

    def save() -> None:
        with contextlib.suppress(OSError):
            killed_processes.save(KilledProcess(entry, killed.signal, time.time(), launcher.pid, runs.began_at()))

    if settings.saves_snapshots():
        threads.run_within(save, _SECONDS)
