"""Mends a job that runs: `reload`, `retry` and `checkpoint`, each in a folder of its own."""
