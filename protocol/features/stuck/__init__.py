"""What `raydbg why` and the hang watchdog exchange, and the wording that they share."""
