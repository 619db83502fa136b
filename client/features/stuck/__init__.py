"""`raydbg why` and `raydbg stacks`: from what each process was seen to do, a verdict on the job, or one tree."""
