"""The broker: it lists the pauses that processes announce, and joins clients to them.

It lets few diallers queue. A TLS handshake takes milliseconds, so behind thousands of others every dialler would time
out before its turn, and the broker would spend all its time on those that have left.

It never drops a silent worker, since a C call can hold the GIL for minutes. TCP keepalive finds dead hosts.

A user's brokers share one key and token, in identity.json, so a join string outlives a restart.
"""
