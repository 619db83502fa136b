"""A replay buffer of a fixed size is still being filled."""

import time

import numpy as np

MUST_SAY = "`replay` holds .* only filling up, and will stop at about 400 MB"

replay = np.zeros((2000, 25_000))
print("ready", flush=True)
for step in range(10_000):
    replay[step % len(replay)] = step + 1
    time.sleep(0.01)
