"""A mutable default argument keeps what each call adds."""

import time

HOLDER = "log.__defaults__[0]"
MUST_SAY = "list of .* items that only grew"


def log(line, lines=[]):  # noqa: B006
    lines.append(line)


print("ready", flush=True)
for step in range(10_000):
    log(str(step).encode() * 20_000)
    time.sleep(0.01)
