"""A job that fails at its 24th step, on an empty batch. It needs only numpy."""

import numpy as np


def load(step):
    rows = 0 if step == 23 else 32
    return np.random.default_rng(step).normal(size=(rows, 4))


def train_step(weights, batch):
    errors = batch @ weights - 1
    return weights - 0.1 / len(batch) * (batch.T @ errors)


def main():
    weights = np.zeros(4)
    for step in range(100):
        batch = load(step)
        weights = train_step(weights, batch)


main()
