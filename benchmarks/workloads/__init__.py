"""Real jobs that never pause. They run with the hook on and off, here for their cost, and in `tests/safety/harm/`."""
