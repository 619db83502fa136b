"""The editor side of a pause: DAP requests, answered by our tracer and by debugpy's pydevd.

All of an editor's breakpoints are one armed item. It holds the editor's own `set...` requests, and a mark for each line
of their files, so that a job with no session can tell which lines are unchanged. A session hears the same requests
directly. Each has a version, so a process keeps one copy, and no hit counts twice.
"""
