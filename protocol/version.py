"""This release's number, which peers tell each other when a link opens."""

__version__ = "0.2.0"
