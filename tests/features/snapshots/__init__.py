"""Saving snapshots, and opening them."""
