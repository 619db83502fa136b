"""The set-up script exits at once but leaves a background tail process that inherited its output pipe.
The parent reads that pipe until end of file, which never comes.

After: https://github.com/gptme/gptme/issues/3756
"""

import subprocess

MUST_SAY = [
    r"\btail\b|grandchild|background (process|child)|descendant",
    r"(hold|keep|ha[sv]|inherit|held|kept).{0,80}(pipe|stdout|write end)|(pipe|write end).{0,80}(open|held|inherit)",
]

SETUP_SCRIPT = """
touch cache_service.log
tail -f cache_service.log &
echo cache-started
"""


def prepare_environment():
    return subprocess.check_output(["sh", "-c", SETUP_SCRIPT], text=True)


def main():
    print("ready", flush=True)
    print(prepare_environment())


if __name__ == "__main__":
    main()
