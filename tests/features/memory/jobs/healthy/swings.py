"""Each round gathers its results, and then drops them."""

import time

import numpy as np

for round_number in range(200):
    results = []
    for _ in range(25):
        results.append(np.ones(500_000))
        time.sleep(0.02)
    if round_number == 1:
        print("ready", flush=True)
