"""Finds snapshots and reads them. Reading runs nothing from the file, and imports nothing that the file names."""
