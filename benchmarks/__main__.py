"""Usage: python -m benchmarks [PART...]. Figures gather in build/bench.json; with all there, it draws the plot."""

import importlib
import json
import sys
from pathlib import Path

from . import plot
from .measure import FIGURES

PARTS = ("debuggers", "overhead", "links", "scale", "storm")
BUILD = Path(__file__).parent.parent / "build"

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"no such part: {', '.join(unknown)}; choose from {', '.join(PARTS)}")
BUILD.mkdir(exist_ok=True)
results = BUILD / "bench.json"
if sys.argv[1:] and results.exists():
    FIGURES.update(json.loads(results.read_text()))
for part in sys.argv[1:] or PARTS:
    importlib.import_module(f"benchmarks.{part}").run()
    results.write_text(json.dumps(FIGURES, indent=1))
if {*plot.BARS, *plot.SCALE} <= FIGURES.keys():
    plot.draw(FIGURES, BUILD / "performance.png")
