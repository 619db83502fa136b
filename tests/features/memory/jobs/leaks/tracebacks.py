"""Each error that is kept has a traceback, whose frame has the batch that failed."""

import time

import numpy as np

HOLDER = "errors"
MUST_SAY = "keeps an exception's traceback"


def decode(index):
    image = np.ones((250, 200))
    raise ValueError(f"sample {index} has the shape {image.shape}")


def main():
    errors = []
    print("ready", flush=True)
    for index in range(3000):
        try:
            decode(index)
        except ValueError as error:
            errors.append(error)
        time.sleep(0.03)


main()
