"""How often Slurm is asked, and how long before the end the limit is announced."""

import pytest

from raydbg.worker_hook.features.time_limit import schedule

HOUR = 3600


def play(limit_at, until):
    """Gives the number of questions, and the seconds that were left at each announcement."""
    now, questions, announced, last_end = schedule.FIRST_ASK_SECONDS, 0, [], 0
    while now < until:
        limit = limit_at(now)
        left = None if limit is None else limit - now
        plan = schedule.plan(left, now, now - last_end if last_end else 0)
        questions += 1
        if plan.is_near:
            announced.append(round(left))
            last_end = limit
        now += plan.seconds_to_next_ask
    return questions, announced


@pytest.mark.parametrize(
    ("limit_at", "until", "most_questions", "announced"),
    [
        (lambda now: 60, 60, 2, [25]),
        (lambda now: 600, 600, 3, [120]),
        (lambda now: 24 * HOUR, 24 * HOUR, 10, [120]),
        (lambda now: 720 * HOUR, 720 * HOUR, 15, [120]),
        (lambda now: None, 720 * HOUR, 17, []),
        (lambda now: HOUR if now < 600 else 5 * HOUR, 5 * HOUR, 10, [120]),
        (lambda now: HOUR if now < HOUR - 30 else 2 * HOUR, 2 * HOUR, 12, [120, 120]),
        (lambda now: 10 * HOUR if now < HOUR else 6 * HOUR, 6 * HOUR, 8, [120]),
        (lambda now: HOUR, 25 * HOUR, 18, [120]),
    ],
    ids=["minute", "minutes", "day", "month", "none", "extended", "extended at the last", "lowered", "overrun"],
)
def test_questions_and_announcements(limit_at, until, most_questions, announced):
    questions, found = play(limit_at, until)
    assert (found, questions <= most_questions) == (announced, True), questions
