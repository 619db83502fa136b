"""Turns entries, answers and output into text. What comes from a job is stripped of control codes on the way."""
