"""Announces that Slurm's time limit is near, so that a few ranks are saved before the signal comes.

Thousands of ranks must not all ask Slurm, and a healthy job writes nothing. So at most two processes ask, a few times
in all, and make a claim shortly before the end. The others look for that claim now and then.
"""
