"""A cache and a window are full, and their contents keep changing."""

import collections
import functools
import random
import time


@functools.lru_cache(maxsize=2000)
def load(key):
    return b"x" * random.randrange(10_000, 20_000)


window = collections.deque(maxlen=5000)
for step in range(10_000_000):
    window.append(load(step) + b"!")
    if step == 30_000:
        print("ready", flush=True)
    if step % 100 == 0:
        time.sleep(0.005)
