"""Runs the user's command, in the one process of the job that claims the alert."""

from __future__ import annotations

import json
import os
import shlex
import time

from ....common import setting_names
from ....common.text import clip, one_line
from ....protocol import jobs
from ....protocol.ls_entry import Entry
from ...core import claims
from ...core.inspection import credentials, runs
from ...runtime import guard, settings, threads, unseen_child
from ...runtime.fork import PerProcess
from . import rate
from .rate import Alert

_SECONDS = 10.0
_LONGEST_WAIT = _SECONDS + unseen_child.START_SECONDS
_SENDING, _SENT = "sending", "sent"
_told: PerProcess[set[tuple[str, str]]] = PerProcess(set)  # The events and subjects that this process has had.


def send(event: str, process: Entry, text: str, words: list[str], *, subject: str = "", waits: bool = False) -> None:
    """`text` follows the job's name, and `words` are the command to type next.

    With `waits`, this returns once the job's alert is sent, by whichever process: a launcher ends all ranks at the
    first exit. Otherwise only Python's exit waits for that.
    """
    if subject and (event, subject) in _told.value:
        return
    _told.value.add((event, subject))
    name, command = jobs.name_of(process), shlex.join(["raydbg", *words])
    text = clip(one_line(credentials.Credentials().masked(f"Job {name} {text}")), 2000)
    message = json.dumps({"event": event, "job": name, "text": f"{text}\nNext: {command}", "next": command})
    alert = Alert(event, subject, time.time())
    threads.run_within(lambda: _send_once(process, alert, message), _LONGEST_WAIT, waits_only_at_exit=not waits)


def _send_once(process: Entry, alert: Alert, message: str) -> None:
    slots = claims.in_job("alerts", runs.whole_job(process), process.labels.get("slurm.cluster"))
    try:
        name = _claim(slots, alert)
    except OSError as error:
        if process.rank:
            return
        guard.warn(f"alerts may be repeated, since RAYDBG_HOME cannot be written ({error.strerror})")
        _run(message)
        return
    if name is not None:
        _run(message)
        slots.replace(name, json.dumps([_SENT, *alert]))


def _claim(slots: claims.Claims, alert: Alert) -> str | None:
    """Claim one of this hour's slots, and give its name. If another process has this alert, wait until it is sent."""
    hour = int(alert.at // 3600)
    last_hours, this_hours = (
        [f"{alert.event}-{some_hour}-{number}" for number in range(rate.IN_AN_HOUR)] for some_hour in (hour - 1, hour)
    )
    sent = [earlier for name in last_hours if (earlier := _read(slots, name)[1])]
    for name in this_hours:
        if not rate.is_news(alert, sent, runs.began_at()):
            return None
        if not slots.read(name) and slots.take(name, json.dumps([_SENDING, *alert])):
            return name
        state, earlier = _read(slots, name)
        while state == _SENDING and earlier and time.time() < min(earlier.at, alert.at) + _SECONDS:
            time.sleep(0.1)
            state, _ = _read(slots, name)
        sent += filter(None, [earlier])
    return None


def _read(slots: claims.Claims, name: str) -> tuple[str, Alert | None]:
    state, *fields = json.loads(slots.read(name) or '[""]')
    return state, Alert(*fields) if fields else None


def _run(message: str) -> None:
    variables = {**os.environ, **setting_names.HOOK_OFF, "RAYDBG_NOTIFY": ""}
    try:
        ended = unseen_child.run(["/bin/sh", "-c", settings.notify()], variables, _SECONDS, f"{message}\n")
    except OSError as error:
        problem = str(error)
    else:
        if not ended.status:
            return
        last_words = credentials.Credentials().masked(ended.stderr).strip().splitlines()[-1:]
        problem = ": ".join([f"it ended with status {ended.status}", *last_words])
    guard.warn(clip(one_line(f"the command in RAYDBG_NOTIFY has failed ({problem}); the job goes on"), 400))
