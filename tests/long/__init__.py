"""Runs that are too long for every change: `make soak` and `make fuzz`."""
