"""Decides whether an alert is news, given those that the job has sent. Nothing here does I/O."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

IN_AN_HOUR = 6
_ECHO_SECONDS = 300.0  # The other ranks fail once the first has gone, and their launcher after them.
_CLOCK_SLACK = 0.5


class Alert(NamedTuple):
    event: str
    subject: str  # A pause's line, say. With none, only the time tells two alerts apart.
    at: float


def repeats(alert: Alert, earlier: Alert, began_at: float) -> bool:
    """`began_at` is when this process started. With a job's key used again, what came before was another run's."""
    if alert.event != earlier.event or earlier.at < began_at - _CLOCK_SLACK:
        return False
    return alert.subject == earlier.subject if alert.subject else earlier.at > alert.at - _ECHO_SECONDS


def is_news(alert: Alert, sent: Iterable[Alert], began_at: float) -> bool:
    sent = list(sent)
    # One kind of trouble must not use up the alerts of another.
    recent = [earlier for earlier in sent if earlier.event == alert.event and earlier.at > alert.at - 3600]
    return len(recent) < IN_AN_HOUR and not any(repeats(alert, earlier, began_at) for earlier in sent)
