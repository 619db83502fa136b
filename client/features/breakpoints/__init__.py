"""`raydbg log`: reads a logpoint's lines as they arrive from a job."""
