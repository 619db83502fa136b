"""Stops a running thread: steps, the table of breakpoints, and reaching into another thread."""
