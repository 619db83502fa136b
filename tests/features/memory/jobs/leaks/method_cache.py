"""`functools.cache` on a method keeps every result."""

import functools
import time

HOLDER = "Corpus.load"
MUST_SAY = "cache of .* entries that only grew"


class Corpus:
    @functools.cache  # noqa: B019
    def load(self, index):
        return f"document {index} " * 2000


corpus = Corpus()
print("ready", flush=True)
for index in range(20_000):
    corpus.load(index)
    time.sleep(0.005)
