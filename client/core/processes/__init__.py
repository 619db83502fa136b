"""Finds and asks all of a job's processes: those with a link through their broker, the rest through node agents."""
