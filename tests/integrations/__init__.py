"""Whole programs of the frameworks that people run on, from launch to a changed result."""
