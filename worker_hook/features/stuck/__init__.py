"""A process's part in `raydbg why`, and the watchdog that reports a hang in torch.distributed."""
