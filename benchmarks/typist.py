"""Times a pdb prompt in a pseudo-terminal, whichever program shows it."""

import time

import pexpect

from .measure import milliseconds

_WHERE_IS_THE_CURSOR = "\x1b[6n"
_TYPING_SECONDS = 0.25
_LOADING_SECONDS = 1.0  # Time for raydbg's line editor to load, so that later commands go through it.


class Typist:
    def __init__(self, command, env):
        self._began = time.perf_counter()
        self._terminal = pexpect.spawn(str(command[0]), [str(word) for word in command[1:]], env=env)
        self._terminal.delaybeforesend = self._terminal.delayafterread = None
        self._number = 0

    def expect(self, what, timeout=60):
        while self._terminal.expect_exact([what, _WHERE_IS_THE_CURSOR], timeout):
            self._terminal.send("\x1b[1;1R")

    def enter(self, line):
        self._terminal.send(f"{line}\r")

    def first_answer(self):
        """The milliseconds from the start of the command to its first answer."""
        self.expect("(Pdb)")
        self._ask(self._next_command())
        return (time.perf_counter() - self._began) * 1000

    def measure(self, samples, who):
        samples.add("From the attach command to the first answer", who, "ms", self.first_answer())
        self.expect(pexpect.TIMEOUT, _LOADING_SECONDS)
        for _ in range(20):
            pasted = milliseconds(lambda: self._ask(self._next_command()))
            samples.add("A later command, pasted back to back", who, "ms", pasted)
        for _ in range(8):
            self._terminal.send(self._next_command())
            self.expect(pexpect.TIMEOUT, _TYPING_SECONDS)
            samples.add("A later command, from Enter on an idle link", who, "ms", milliseconds(lambda: self._ask("")))

    def close(self):
        self._terminal.close(force=True)

    def _next_command(self):
        self._number += 1
        return f"p {self._number} + 1000000"

    def _ask(self, line):
        self.enter(line)
        self.expect(str(self._number + 1000000))
        self.expect("(Pdb)")
