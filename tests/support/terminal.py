"""A real pseudo-terminal, and the screen that a user would see on it."""

import contextlib
import shutil

import pexpect
import pyte

from .world import eventually, kill_tree

ROWS, COLUMNS = 40, 100


class Terminal:
    def __init__(self, command, env, cwd):
        program = shutil.which(command[0], path=env["PATH"])
        self.child = pexpect.spawn(program, command[1:], env=env, cwd=cwd, dimensions=(ROWS, COLUMNS))
        self.child.delaybeforesend = None
        self.screen = pyte.HistoryScreen(COLUMNS, ROWS, history=100_000, ratio=1)
        self.screen.write_process_input = self.child.send  # Answers "where is the cursor?".
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)

    @property
    def text(self):
        with contextlib.suppress(pexpect.TIMEOUT, pexpect.EOF):
            for _ in range(50):
                data = self.child.read_nonblocking(65536, 0)
                self.raw += data
                self._stream.feed(data)
        above = ["".join(row[x].data for x in range(COLUMNS)) for row in self.screen.history.top]
        return "\n".join(row.rstrip() for row in above + self.screen.display).rstrip() + "\n"

    @property
    def cursor_line(self):
        return self.text and self.screen.display[self.screen.cursor.y].rstrip()

    def shows(self, text, times=1):
        eventually(lambda: self.text.count(text) >= times, lambda: f"{text!r} on this screen:\n{self.text[-3000:]}")
        return self.text

    def prompts(self, prompt="(Pdb)"):
        eventually(
            lambda: self.cursor_line.endswith(prompt), lambda: f"{prompt!r} on this screen:\n{self.text[-3000:]}"
        )

    def type(self, keys):
        self.child.send(keys)

    def enter(self, line, prompt="(Pdb)"):
        """Type a line at the prompt, and wait until the prompt has taken it."""
        self.prompts(prompt)
        row = len(self.screen.history.top) + self.screen.cursor.y
        self.type(f"{line}\r")
        eventually(lambda: self.text and len(self.screen.history.top) + self.screen.cursor.y > row, lambda: self.text)

    def finish(self, status=0):
        eventually(
            lambda: self.text and not self.child.isalive(), lambda: f"the end of this screen:\n{self.text[-3000:]}"
        )
        actual = self.child.exitstatus if self.child.signalstatus is None else -self.child.signalstatus
        assert actual == status, self.text
        return self.text

    def close(self):
        if self.child.isalive():
            kill_tree(self.child.pid)
        self.child.close(force=True)
