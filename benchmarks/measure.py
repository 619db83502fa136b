"""Collects samples, and gives each figure as a median with its range."""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.world import World

FIGURES = {}


def record(what, who, samples, unit):
    samples = sorted(samples)
    edge = len(samples) // 10
    low, middle, high = samples[edge], statistics.median(samples), samples[-1 - edge]
    FIGURES.setdefault(what, {})[who] = {"median": middle, "low": low, "high": high, "unit": unit, "n": len(samples)}
    print(f"{what} | {who} | {middle:.4g} {unit} ({low:.4g} to {high:.4g}, n={len(samples)})", flush=True)


def milliseconds(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


@contextlib.contextmanager
def new_world():
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder))
        try:
            yield world
        finally:
            with contextlib.redirect_stdout(None):
                world.close()
