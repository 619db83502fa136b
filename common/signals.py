"""The names of Linux's signals. A client's own system may number them otherwise."""

_NAMES = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM"
_BY_NUMBER = {**dict(enumerate(_NAMES.split(), 1)), 24: "XCPU", 25: "XFSZ"}


def signal_name(number: int) -> str:
    return f"SIG{_BY_NUMBER[number]}" if number in _BY_NUMBER else f"signal {number}"
