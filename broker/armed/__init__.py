"""The breakpoints, logpoints and checks that are armed for whole jobs: storing them, and telling processes."""
