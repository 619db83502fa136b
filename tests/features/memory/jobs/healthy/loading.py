"""A job that has just started loads its data, which fits many times over."""

import time

import numpy as np

MUST_SAY = "may still be warming up"

shards = []
print("ready", flush=True)
for _ in range(1500):
    shards.append(np.ones(25_000))
    time.sleep(0.02)
time.sleep(100)
