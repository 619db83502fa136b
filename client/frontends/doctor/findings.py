"""What a check found, and the report."""

from dataclasses import dataclass, field
from typing import Any

from ....common.text import one_line
from ....protocol.codec import build

OK, NOTE, BROKEN = "ok", "note", "broken"


@dataclass
class CheckResult:
    host: str
    hop: str
    status: str
    text: str
    fix: str = ""
    rows: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        """The form that `doctor --json` prints, in which the key for `fix` is "mend"."""
        return {"mend" if name == "fix" else name: value for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, fields: Any) -> "CheckResult":
        """Read what `to_json` gave. Raises ProtocolError if it is malformed."""
        if isinstance(fields, dict):
            fields = {**fields, "fix": fields.get("mend", "")}
        return build(cls, fields)


def render(results: list[CheckResult]) -> str:
    lines = []
    host = None
    for result in results:
        if result.host != host:
            host = result.host
            lines.append(f"On {host}:")
        lines.append(f"  {'FAIL' if result.status == BROKEN else result.status:5}{result.hop:9}{result.text}")
        lines += [f"{'':16}{row}" for row in result.rows]
        if result.status == NOTE and result.fix:
            lines.append(f"{'':16}{result.fix}")
    if first := next((result for result in results if result.status == BROKEN), None):
        lines += ["", f"First broken hop: {first.hop}, on {first.host}.", f"Fix: {first.fix}"]
    else:
        lines += ["", "Every hop works."]
    return "".join(f"{one_line(line)}\n" for line in lines)
