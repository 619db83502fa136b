"""What the commands show in a terminal. Text from a job is stripped of control codes on the way."""
