"""A table of results is made anew, one part longer, at each step."""

import time

import numpy as np
import pandas as pd

HOLDER = "results"
MUST_SAY = r"holds [\d.]+ MB and grows by [\d.]+ MB/s"

results = pd.DataFrame()
print("ready", flush=True)
for _ in range(1000):
    results = pd.concat([results, pd.DataFrame(np.ones((5000, 10)))], ignore_index=True)
    time.sleep(0.1)
