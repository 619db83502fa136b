"""A process pool has finished its short tasks, and one worker computes the last, long one while the others idle."""

import random
import time
from concurrent.futures import ProcessPoolExecutor


def estimate_pi(seconds):
    deadline = time.monotonic() + seconds
    hits = draws = 0
    while time.monotonic() < deadline:
        hits += sum(random.random() ** 2 + random.random() ** 2 < 1 for _ in range(10_000))
        draws += 10_000
    return 4 * hits / draws


def main():
    with ProcessPoolExecutor(max_workers=3) as pool:
        estimates = pool.map(estimate_pi, [0.1, 0.1, 0.1, 0.1, 900])
        print("ready", flush=True)
        print(list(estimates))


if __name__ == "__main__":
    main()
