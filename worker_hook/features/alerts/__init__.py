"""Runs the command in RAYDBG_NOTIFY when a job needs its owner."""
