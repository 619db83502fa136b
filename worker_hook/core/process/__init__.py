"""raydbg in one process: what makes a thread stop, and the answers to brokers and node agents.

A process that is woken answers its node agent, not a broker. So `why` and `eval --running` need no broker, no shared
home and no TLS handshake for each rank, and a stray signal finds nobody to answer. Only commands that stop the process,
or arm something in it, have it dial a broker.

There are two signals. Where only a handler can wake a process, it is SIGURG, which does nothing if the process has
called `exec` meanwhile. A job may use SIGURG itself, as for Slurm's `--signal`, so the hook also catches a real-time
signal for as long as SIGURG is ours, and a node agent reads that in /proc. The waiting thread takes that real-time
signal, sent to it alone, so that it never swallows one of the job's. The thread's name tells the node agent the rank.
"""
