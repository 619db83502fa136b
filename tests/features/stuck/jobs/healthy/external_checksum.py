"""The parent waits for a shell pipeline that hashes a terabyte of generated data and prints only at the end."""

import os
import subprocess


def checksum_stream(size):
    return subprocess.check_output(["sh", "-c", f"head -c {size} /dev/zero | sha256sum"], text=True).split()[0]


def main():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # Both children share one core.
    print("ready", flush=True)
    print(checksum_stream(2**40))


if __name__ == "__main__":
    main()
