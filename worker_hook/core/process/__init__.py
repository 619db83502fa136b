"""raydbg in one process: what makes it pause, its link to the broker, and the requests that arrive on it."""
