"""Which series of readings count as steady growth."""

import pytest

from raydbg.common.memory.growth import growth_of

MB = 1e6

# The megabytes at each tenth of a second, and the steady rate in MB/s.
CASES = {
    "a line": (lambda tick: tick, 10),
    "stairs": (lambda tick: tick // 8 * 8, 10),
    "a leak beneath what each step allocates and frees": (lambda tick: tick + 500 * (tick % 5 != 0), 10),
    "flat": (lambda tick: 100, 0),
    "one jump": (lambda tick: 100 * (tick > 30), 0),
    "a rise that has ended": (lambda tick: min(tick, 35), 0),
    "a rise that has only just begun": (lambda tick: max(tick, 45), 0),
    "a saw": (lambda tick: tick % 7 * 50, 0),
    "a fall": (lambda tick: 100 - tick, 0),
    "an allocator's noise": (lambda tick: tick / 100, 0),
}


@pytest.mark.parametrize("case", CASES)
def test_steady_rate(case):
    size_at, rate = CASES[case]
    growth = growth_of([(tick / 10, size_at(tick) * MB) for tick in range(61)])
    assert growth.steady_rate == pytest.approx(rate * MB, rel=0.05)


def test_too_few_readings_show_no_growth():
    assert not growth_of([(0, 0), (1, 50 * MB), (2, 100 * MB)]).is_steady
