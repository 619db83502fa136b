"""I/O that more than one part needs: the files in RAYDBG_HOME, dialling, and links on plain sockets."""
