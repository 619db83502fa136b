"""Speaks DAP as an editor does."""

import contextlib
import itertools
import socket
import threading

from raydbg.protocol import dap

from .world import TIMEOUT, eventually, free_port


class Editor:
    def __init__(self, read, write, close):
        self.messages = []
        self.closed = False
        self.close = close
        self._write = write
        self._arrived = threading.Condition()
        self._seq = itertools.count(1)
        threading.Thread(target=self._listen, args=(read,), daemon=True).start()

    @classmethod
    def at(cls, port):
        sock = socket.create_connection(("127.0.0.1", port))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def close():
            with sock, contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

        return cls(lambda: sock.recv(65536), sock.sendall, close)

    @classmethod
    def through(cls, process):
        def write(data):
            process.stdin.write(data)
            process.stdin.flush()

        return cls(process.stdout.read1, write, process.stdin.close)

    def _listen(self, read):
        reader = dap.Reader(1 << 26)
        with contextlib.suppress(OSError, ValueError):
            while data := read():
                with self._arrived:
                    self.messages.extend(reader.feed(data))
                    self._arrived.notify_all()
        self.closed = True

    def take(self, **wanted):
        def find():
            return next((message for message in list(self.messages) if wanted.items() <= message.items()), None)

        with self._arrived:
            found = self._arrived.wait_for(find, TIMEOUT)
        assert found, f"gave up waiting for {wanted} among {self.messages}"
        self.messages.remove(found)
        return found

    def send(self, command, **arguments):
        seq = next(self._seq)
        self._write(dap.frame({"type": "request", "seq": seq, "command": command, "arguments": arguments}))
        return seq

    def ask(self, command, **arguments):
        response = self.take(request_seq=self.send(command, **arguments))
        assert response["success"], response
        return response.get("body")

    def says(self, text):
        eventually(lambda: text in self.console, lambda: f"{text!r} among {self.messages}")

    @property
    def console(self):
        return "".join(message["body"]["output"] for message in list(self.messages) if message.get("event") == "output")

    def attach(self, configuration=None, *, children=False, breakpoints=None, filters=None, **abilities):
        self.ask("initialize", adapterID="debugpy", supportsStartDebuggingRequest=children, **abilities)
        seq = self.send("attach", **(configuration or {}))
        self.take(event="initialized")
        self.verdicts = [self.set_breakpoints(file, wanted) for file, wanted in (breakpoints or {}).items()]
        if filters is not None:
            self.ask("setExceptionBreakpoints", filters=filters)
        self.ask("configurationDone")
        assert self.take(request_seq=seq)["success"]
        return self

    def set_breakpoints(self, source, breakpoints):
        source = source if isinstance(source, dict) else {"path": str(source)}
        self.breakpoints = self.ask("setBreakpoints", source=source, breakpoints=breakpoints)["breakpoints"]
        return [placed["verified"] for placed in self.breakpoints]

    def stop(self):
        """Wait for the next stop, and give its function and line."""
        self.stopped = self.take(event="stopped")["body"]
        self.frames = self.ask("stackTrace", threadId=self.stopped["threadId"])["stackFrames"]
        return self.frames[0]["name"], self.frames[0]["line"]

    def go(self, command="continue", **arguments):
        self.ask(command, threadId=self.stopped["threadId"], **arguments)

    def step(self, command="next", **arguments):
        self.go(command, **arguments)
        return self.stop()

    def variables(self, reference=None):
        """The variables under `reference`, by name. The default is the newest frame's locals."""
        reference = reference or self.ask("scopes", frameId=self.frames[0]["id"])["scopes"][0]["variablesReference"]
        return {row["name"]: row for row in self.ask("variables", variablesReference=reference)["variables"]}

    def value(self, expression, context="watch", frame=0):
        return self.ask("evaluate", expression=expression, context=context, frameId=self.frames[frame]["id"])["result"]


class Gateway:
    def __init__(self, world):
        self.world = world
        self.port = free_port()
        self.process = world.start("raydbg", "dap", "--port", self.port)
        self.process.says("Editors can attach")

    def editor(self):
        return self.world.cleanup.enter_context(contextlib.closing(Editor.at(self.port)))

    def child_of(self, parent, **setup):
        configuration = parent.take(command="startDebugging")["arguments"]["configuration"]
        child = self.editor().attach(configuration, children=True, **setup)
        child.name, child.configuration = configuration["name"], configuration
        return child
