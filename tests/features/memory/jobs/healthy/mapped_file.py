"""A large file is mapped, and read from start to end."""

import time

import numpy as np

with open("tokens.bin", "wb") as file:
    file.truncate(2_000_000_000)
tokens = np.memmap("tokens.bin", dtype=np.uint8, mode="r")
print("ready", flush=True)
for start in range(0, len(tokens), 500_000):
    tokens[start : start + 500_000].sum()
    time.sleep(0.02)
