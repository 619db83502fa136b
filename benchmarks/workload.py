"""Call-heavy code, for a job to import: a loop that does nothing but call an empty function."""

import statistics
import time


def never_called():
    return None


def _leaf(number):
    return number


def cost():
    """The loop's time over that of a C loop, which no tracer slows. They take turns, so the machine's pace cancels."""
    ratios = []
    for _ in range(41):
        began = time.thread_time()
        for number in range(10_000):
            _leaf(number)
        middle = time.thread_time()
        sum(range(50_000))
        ratios.append((middle - began) / (time.thread_time() - middle))
    return statistics.median(ratios)
