"""A pool task raises BadShardError, which cannot be unpickled because its constructor needs two arguments.
The resulting TypeError kills the pool's result-handler thread in the parent, so map never returns.

After: https://github.com/python/cpython/issues/103061
"""

import multiprocessing

MUST_SAY = [r"_handle_results|result.handler|unpickl|BadShardError", r"TypeError|unpickl|died|dead\b|crashed|is gone"]


class BadShardError(Exception):
    def __init__(self, shard, reason):
        super().__init__(f"shard {shard}: {reason}")


def count_rows(shard):
    if shard == 5:
        raise BadShardError(shard, "checksum differs")
    return 1000 + shard


def main():
    with multiprocessing.Pool(2) as pool:
        print("ready", flush=True)
        print(sum(pool.map(count_rows, range(8))))


if __name__ == "__main__":
    main()
