"""The ways to reach brokers: dialled directly, or through a command's stdio."""
