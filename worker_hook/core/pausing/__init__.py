"""A pause: one stopped thread, the session that holds it, its time-out, and what the job's log is told."""
