"""What raydbg knows about PyTorch. None of it imports torch before the job has."""
