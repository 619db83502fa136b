"""Real jobs that never pause. They run with the hook on and off, here for time and memory, and in `tests/harm/`."""
