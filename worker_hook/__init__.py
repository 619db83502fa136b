"""What runs inside a job.

Threads, and what each owns:

- A paused thread owns its frames. It runs every command and expression, as errands (`pause.py`).
- One link thread, started at the first pause, dials the broker and polls the socket (`link.py`). It runs
  none of the job's code. Where no thread can start, paused threads do its work while they wait.

They share state under one lock, the reactor's.
"""
