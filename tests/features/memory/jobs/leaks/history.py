"""A list of arrays in a trainer's history only grows."""

import time

import numpy as np

HOLDER = 'trainer.history["loss"]'
MUST_SAY = "list of .* items that only grew"


class Trainer:
    def __init__(self):
        self.weights = np.ones(5_000_000)
        self.history = {"loss": [], "epoch": 0}

    def step(self):
        losses = self.history["loss"]
        losses.append(np.ones(25_000))
        time.sleep(0.02)


def main():
    trainer = Trainer()
    print("ready", flush=True)
    for _ in range(5000):
        trainer.step()


main()
