"""What a process says of its memory, and how that is shown: by the client, at a prompt and in a snapshot."""
