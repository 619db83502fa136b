"""A process pool in which one task in twenty fails."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np


def score(number):
    values = np.random.default_rng(number).random(1_000_000)
    if number % 20 == 3:
        raise ValueError(f"candidate {number} is invalid")
    return float(np.sort(values)[1000])


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        futures = [pool.submit(score, number) for number in range(400)]
    failed = [future.exception() for future in futures if future.exception()]
    print(failed[0].__cause__)
    print("result", sum(future.result() for future in futures if not future.exception()), len(failed))
