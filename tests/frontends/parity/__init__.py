"""The same scripts against raydbg and against the debugger that users know. docs/parity.md lists what differs."""
