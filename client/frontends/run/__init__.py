"""`raydbg run`: a job, and the prompts of its pauses, in one terminal."""
