"""Every thread of the shared executor runs copy_table, which submits its parts to that same executor and waits.
No thread is left to run the parts.

After: https://github.com/xorq-labs/xorq/issues/2243
"""

import time
from concurrent.futures import ThreadPoolExecutor

MUST_SAY = [
    r"copy_table",
    (
        r"(same|own) (thread.?)?(pool|executor)|starv|exhaust|no (free|idle|spare) (worker|thread)|"
        r"(all|every) (\w+ ){0,3}(workers?|threads?) (of|in) .{0,40}(pool|executor)|(pool|executor) is full"
    ),
]

executor = ThreadPoolExecutor(max_workers=3)


def copy_part(table, part):
    time.sleep(0.01)
    return f"{table}/{part}"


def copy_table(table):
    time.sleep(0.3)  # Stands in for listing the parts.
    parts = [executor.submit(copy_part, table, part) for part in range(2)]
    return [part.result() for part in parts]


def main():
    print("ready", flush=True)
    print(list(executor.map(copy_table, ["users", "items", "clicks", "labels"])))


if __name__ == "__main__":
    main()
