"""Saves snapshots. None of it runs the job's code, except for an exception's `__str__`, under a time limit."""
