"""What a check found, and the report."""

from dataclasses import dataclass, field

from ....common.text import one_line

OK, NOTE, BROKEN = "ok", "note", "broken"


@dataclass
class CheckResult:
    host: str
    hop: str
    status: str
    text: str
    mend: str = ""
    rows: list[str] = field(default_factory=list)


def render(findings: list[CheckResult]) -> str:
    lines, host = [], None
    for each in findings:
        if each.host != host:
            host = each.host
            lines.append(f"On {host}:")
        lines.append(f"  {'FAIL' if each.status == BROKEN else each.status:5}{each.hop:9}{each.text}")
        lines += [f"{'':16}{row}" for row in each.rows]
        if each.status == NOTE and each.mend:
            lines.append(f"{'':16}{each.mend}")
    if first := next((each for each in findings if each.status == BROKEN), None):
        lines += ["", f"First broken hop: {first.hop}, on {first.host}.", f"Fix: {first.mend}"]
    else:
        lines += ["", "Every hop works."]
    return "".join(f"{one_line(line)}\n" for line in lines)
