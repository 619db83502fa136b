"""`raydbg why`: from what each process was seen to do, a verdict on the job. It says only what was seen."""
