"""The pool's initializer raises FileNotFoundError in every worker because the vocabulary file is missing.
The pool replaces each dead worker for ever, and no task is ever started.

After: https://github.com/python/cpython/issues/87472
"""

import json
import multiprocessing
import time
from pathlib import Path

MUST_SAY = [
    r"load_vocabulary|initiali[sz]er|FileNotFoundError|vocabulary\.json",
    r"FileNotFoundError|respawn|restart|replac|keeps? (dying|exiting|failing|crashing)|again and again|over and over",
]

vocabulary = {}


def load_vocabulary(path):
    time.sleep(1)  # Stands in for importing a tokenizer library.
    vocabulary.update(json.loads(Path(path).read_text()))


def encode(sentence):
    return [vocabulary.get(word, 0) for word in sentence.split()]


def main():
    with multiprocessing.Pool(2, initializer=load_vocabulary, initargs=("vocabulary.json",)) as pool:
        print("ready", flush=True)
        print(pool.map(encode, ["a small corpus", "of two sentences"]))


if __name__ == "__main__":
    main()
