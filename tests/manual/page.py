"""The commands of one of the manual's pages."""

import json
import re

from tests.support.world import ROOT, free_port


class Page:
    def __init__(self, world, name, own_names=None):
        """`own_names` has what a reader would type in place of the page's examples."""
        text = (ROOT / "docs" / name).read_text()
        for example, own in (own_names or {}).items():
            text = text.replace(example, own)
        self.world, self.commands = world, []  # Each with what is typed at its prompt.
        for kind, block in re.findall(r"(?ms)^```(sh|console)\n(.*?)^```", text):
            for line in block.splitlines():
                if line.startswith("(Pdb) ") and self.commands:
                    self.commands[-1][1].append(line.removeprefix("(Pdb) "))
                elif kind == "sh" or line.startswith("$ "):
                    self.commands.append((line.removeprefix("$ ").replace("/tmp/", f"{world.folder}/"), []))

    def take(self, part):
        command, typed = found = next(pair for pair in self.commands if part in pair[0])
        self.commands.remove(found)
        return command, typed

    def start(self, part):
        variables = {"PET_MASTER_PORT": str(free_port()), "GLOO_SOCKET_IFNAME": "lo", "PYTHONUNBUFFERED": "1"}
        return self.world.start("sh", "-c", f"exec env {self.take(part)[0]}", env=variables)

    def run(self, part, expected="", *, on=None, typing=()):
        """`on` is another host than the page's. `typing` is for a prompt at which the page shows no command."""
        command, typed = self.take(part)
        if "job=4711" in command.partition("#")[0]:
            command = command.replace("4711", self.jobs("--ended")[0]["id"])
        lines = "".join(f"{line}\n" for line in typed or typing)
        output = (on or self.world).run("sh", "-c", f"exec 2>&1; {command}", input=lines).stdout
        assert re.search(expected, output, re.DOTALL), output

    def jobs(self, *options):
        return json.loads(self.world.cli("jobs", "--json", *options))

    def is_done(self, *left_out):
        return [command for command, _ in self.commands if not any(part in command for part in left_out)] == []
