"""Keeps what only a launcher knows of how a job has ended."""
