"""The ways to reach brokers: dialled directly, or through a command's stdio.

A pipe carries a link's frames, not its TLS bytes. Its far end dials the brokers, so one login shows all of a user's
jobs, the token stays on the cluster, and no handshake crosses the slow leg, which ssh encrypts. The automatic `srun`
hop does carry TLS, since Slurm's stdio crosses the cluster in clear.
"""
