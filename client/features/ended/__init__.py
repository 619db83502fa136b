"""Explains a job that does not run: one that has ended, or is pending."""
