"""A process's part in `raydbg diff`. It runs on a background thread, whether or not the process is paused."""
