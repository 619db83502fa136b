"""Saves a job's weights from its ranks as they stand, on threads of ours, without its process group."""
