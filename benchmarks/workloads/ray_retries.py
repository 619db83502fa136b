"""Every fourth task fails at its first attempt, and one in twenty for good. The driver handles those."""

import os
import tempfile

import numpy as np
import ray


@ray.remote(max_retries=2, retry_exceptions=[ConnectionError])
def shard(number, folder):
    values = np.random.default_rng(number).random(400_000)
    if number % 4 == 0 and not os.path.exists(mark := f"{folder}/{number}"):
        open(mark, "w").close()
        raise ConnectionError("the store is busy")
    if number % 20 == 1:
        raise ValueError(f"shard {number} is empty")
    return float(np.sort(values)[1000])


ray.init(num_cpus=2, include_dashboard=False, object_store_memory=100_000_000, logging_level="ERROR")
results = []
with tempfile.TemporaryDirectory() as scratch:
    for reference in [shard.remote(number, scratch) for number in range(200)]:
        try:
            results.append(ray.get(reference))
        except ValueError as error:
            results.append(-len(error.cause.args[0]))
print("result", sum(results), len(results))
