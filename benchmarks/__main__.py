"""Usage: python -m benchmarks [PART...]. Figures gather in build/, a file for each Python, with a plot."""

import importlib
import json
import os
import platform
import ssl
import sys
from pathlib import Path

from . import plot
from .measure import FIGURES

PARTS = (
    "debuggers",
    "first_answer",
    "commands",
    "overhead",
    "resting",
    "links",
    "scale",
    "storm",
    "stuck",
    "why",
    "memory",
    "limits",
    "profile",
    "breakpoints",
    "reach",
    "rescue",
    "readers",
    "sites",
    "snapshots",
    "nans",
)
BUILD = Path(__file__).parent.parent / "build"

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"no such part: {', '.join(unknown)}; choose from {', '.join(PARTS)}")
BUILD.mkdir(exist_ok=True)
results = BUILD / f"bench-{platform.python_version()}.json"
print(f"Python {platform.python_version()}, {ssl.OPENSSL_VERSION}, {os.cpu_count()} cores, {platform.platform()}")
if sys.argv[1:] and results.exists():
    FIGURES.update(json.loads(results.read_text()))
for part in sys.argv[1:] or PARTS:
    importlib.import_module(f"benchmarks.{part}").run()
    results.write_text(json.dumps(FIGURES, indent=1))
if FIGURES.keys() >= plot.NEEDED:
    plot.draw(FIGURES, results.with_suffix(".png"))
