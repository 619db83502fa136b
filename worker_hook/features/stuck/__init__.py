"""A process's part in `raydbg why`, and the watchdog that reports a hang in torch.distributed.

The watchdog reads torch's records only once its counters stand still. A full flight recorder takes 70 ms to read, and
every other rank would wait for that.
"""
