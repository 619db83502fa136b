"""`raydbg reload`, `retry` and `checkpoint`. Each changes a job, so it acts on one that is named, or the only one."""
