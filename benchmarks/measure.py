"""Collects samples, and gives each figure as a median with its range."""

import contextlib
import re
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.world import World

FIGURES = {}


def record(what, who, samples, unit):
    samples = sorted(samples)
    edge = len(samples) // 10
    low, middle, high = samples[edge], statistics.median(samples), samples[-1 - edge]
    FIGURES.setdefault(what, {})[who] = {"median": middle, "low": low, "high": high, "unit": unit, "n": len(samples)}
    print(f"{what} | {who} | {middle:.4g} {unit} ({low:.4g} to {high:.4g}, n={len(samples)})", flush=True)


class Samples:
    """Collects figures that are taken in turns, so that a slow spell of the machine hits every peer."""

    def __init__(self):
        self._values = {}

    def add(self, what, who, unit, value):
        self._values.setdefault((what, who, unit), []).append(value)

    def record(self):
        for (what, who, unit), values in self._values.items():
            record(what, who, values, unit)


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def number_after(word, text):
    return float(re.search(rf"{word} (\S+)", text)[1])


def milliseconds(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - began) * 1000


@contextlib.contextmanager
def new_world():
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder))
        shutil.copy(Path(__file__).with_name("workload.py"), folder)
        try:
            yield world
        finally:
            with contextlib.redirect_stdout(None):
                world.close()
