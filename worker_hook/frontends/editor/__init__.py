"""The editor side of a pause: DAP requests, answered by our tracer and by debugpy's pydevd."""
