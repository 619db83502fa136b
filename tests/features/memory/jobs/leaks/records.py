"""A thread fills a dict with small records, beside a much larger list that stays as it is."""

import itertools
import threading
import time

HOLDER = "SEEN"
MUST_SAY = "cache of .* entries that only grew"

SEEN = {}
vocabulary = ["x" * (number % 200) + str(number) for number in range(500_000)]


def collect():
    numbers = itertools.count()
    for _ in range(10_000):
        for number in itertools.islice(numbers, 100):
            SEEN[f"request-{number}"] = {"id": number, "tokens": [float(token) for token in range(10)]}
        time.sleep(0.01)


collector = threading.Thread(target=collect)
collector.start()
print("ready", flush=True)
collector.join()
