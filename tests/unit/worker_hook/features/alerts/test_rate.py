import pytest

from raydbg.worker_hook.features.alerts import rate
from raydbg.worker_hook.features.alerts.rate import Alert

SIX_PAUSES = [Alert("pause", f"job.py:{line}", 1000) for line in range(6)]
CASES = {
    "the first": (Alert("crash", "", 1000), [], 0, True),
    "a peer's echo": (Alert("crash", "", 1030), [Alert("crash", "", 1000)], 0, False),
    "a later trial": (Alert("crash", "", 2000), [Alert("crash", "", 1000)], 0, True),
    "the next run": (Alert("crash", "", 1030), [Alert("crash", "", 1000)], 1010, True),
    "the same line": (Alert("pause", "job.py:1", 3000), [Alert("pause", "job.py:1", 1000)], 0, False),
    "another line": (Alert("pause", "job.py:2", 1001), [Alert("pause", "job.py:1", 1000)], 0, True),
    "one too many": (Alert("pause", "job.py:9", 2000), SIX_PAUSES, 0, False),
    "an hour later": (Alert("pause", "job.py:9", 4700), SIX_PAUSES, 0, True),
    "another kind": (Alert("crash", "", 2000), SIX_PAUSES, 0, True),
}


@pytest.mark.parametrize("case", CASES)
def test_what_is_news(case):
    alert, sent, began_at, expected = CASES[case]
    assert rate.is_news(alert, sent, began_at) == expected
