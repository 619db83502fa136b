"""Looks at the job: its frames, values, source and output. Nothing here knows of pauses or links."""
