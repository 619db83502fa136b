"""Connections: dialling a broker, TLS, links on plain sockets, and questions to Slurm."""
