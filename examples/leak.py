"""A trainer that keeps an array of every step. It grows by 10 MB a second, and ends after two minutes.

PYTHONBREAKPOINT=raydbg.set_trace python examples/leak.py
# Then, in another terminal:
raydbg memory
"""

import time

import numpy as np


class Trainer:
    def __init__(self):
        self.weights = np.ones(5_000_000)
        self.history = {"loss": []}

    def step(self):
        losses = np.random.rand(25_000)
        self.history["loss"].append(losses)  # It meant to keep `losses.mean()`.
        time.sleep(0.02)


def main():
    trainer = Trainer()
    for _ in range(6000):
        trainer.step()


main()
