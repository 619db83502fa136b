"""The monitor is a non-daemon thread that is told to stop by an atexit handler.
Python joins non-daemon threads before it runs atexit handlers, so the finished program never exits.

After: https://github.com/Opentrons/opentrons/pull/12970
"""

import asyncio
import atexit
import threading

MUST_SAY = [r"non.?daemon|not a daemon|daemon ?= ?(True|False)|atexit", r"hardware-poller|serve_commands"]


class DeviceMonitor:
    def __init__(self):
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.serve_commands, name="hardware-poller").start()
        atexit.register(self.close)

    def serve_commands(self):
        self.loop.run_forever()

    def temperature(self):
        return asyncio.run_coroutine_threadsafe(asyncio.sleep(0.01, result=41), self.loop).result()

    def close(self):
        self.loop.call_soon_threadsafe(self.loop.stop)


def main():
    monitor = DeviceMonitor()
    for epoch in range(3):
        print("epoch", epoch, "temperature", monitor.temperature())
    print("ready", flush=True)


if __name__ == "__main__":
    main()
