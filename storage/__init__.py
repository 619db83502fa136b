"""The files that raydbg keeps on disk: those in RAYDBG_HOME, and snapshots."""
