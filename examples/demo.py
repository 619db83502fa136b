"""A Ray job with one bad batch. Run it with: raydbg run python examples/demo.py

At the prompt, try `p batch`, then `batch = [1.0, 3.0]`, then `c`.
"""

import ray


@ray.remote
def mean(batch):
    if not batch:
        breakpoint()  # Empty! Try: batch = [1.0, 3.0], then c
    return sum(batch) / len(batch)


if __name__ == "__main__":
    ray.init(include_dashboard=False)
    batches = [[1.0, 2.0, 3.0], [], [4.0, 6.0]]
    print("means:", ray.get([mean.remote(batch) for batch in batches]))
