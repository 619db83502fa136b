"""The same scripts against raydbg and against the debugger that users know. docs/comparison.md lists what differs."""
