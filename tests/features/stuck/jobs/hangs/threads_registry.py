"""The main thread logs while it holds the registry lock, so it needs the logging handler's lock.
The reporter thread holds the handler's lock while it formats the registry, whose __str__ needs the registry lock.

After: https://github.com/storaged-project/blivet/issues/1500
"""

import logging
import threading
import time

MUST_SAY = [r"__str__", r"\bregister\b", r"deadlock|cycle|circular|each other|opposite order|lock order"]

log = logging.getLogger("models")


class ModelRegistry:
    def __init__(self):
        self.lock = threading.RLock()
        self.names = []

    def __str__(self):
        with self.lock:
            return f"{len(self.names)} models"

    def register(self, name):
        with self.lock:
            time.sleep(0.8)  # Stands in for writing the weights.
            self.names.append(name)
            log.info("stored %s", name)


def report_status(registry):
    while True:
        time.sleep(0.2)
        log.info("status: %s", registry)


def main():
    logging.basicConfig(level=logging.INFO)
    registry = ModelRegistry()
    threading.Thread(target=report_status, args=(registry,), name="reporter", daemon=True).start()
    print("ready", flush=True)
    for version in range(10):
        registry.register(f"ranker-v{version}")


if __name__ == "__main__":
    main()
