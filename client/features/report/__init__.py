"""`raydbg report`: one file about a job, for a reader who has no access to it."""
