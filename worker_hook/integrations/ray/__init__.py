"""What raydbg asks of Ray. None of it imports Ray before the job has."""
