"""Coverage-guided fuzzing of the parsers, and of the snapshots' reader. Arguments go to libFuzzer."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["raydbg"]):
    from tests.unit.protocol.parsers import SEEDS

CHECKS = list(SEEDS)


def check_one(data):
    if data:
        CHECKS[data[0] % len(CHECKS)](data[1:])


if __name__ == "__main__":
    corpus = Path(tempfile.mkdtemp(prefix="raydbg-fuzz"))
    for number, check in enumerate(CHECKS):
        for index, seed in enumerate(SEEDS[check]):
            (corpus / f"{number}-{index}").write_bytes(bytes([number]) + seed)
    atheris.Setup([*sys.argv, str(corpus)], check_one)
    atheris.Fuzz()
