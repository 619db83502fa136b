"""This release's number, which peers tell each other when a link opens."""

__version__ = "0.1.0"
