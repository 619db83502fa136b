"""What every part of raydbg agrees on. Nothing here does I/O; docs/protocol.md is the specification."""
