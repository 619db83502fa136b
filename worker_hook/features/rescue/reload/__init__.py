"""Gives a process's functions the code of an edited file, by assigning their `__code__`.

The file's top level never runs: it would make new classes and objects beside those that the job is using.
"""
