"""The waits between tries to reach a broker."""

import random

_jitter = random.SystemRandom()  # Not the module's generator, which the job may have seeded.


def backoff(failures: int, longest: float) -> float:
    """How long to wait before the next try. The jitter keeps a job's processes from dialling in step."""
    return min(longest, 0.1 * 2.0 ** min(failures, 16)) * _jitter.uniform(0.5, 1.0)
