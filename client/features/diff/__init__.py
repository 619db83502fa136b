"""`raydbg diff`: which tensors differ between the ranks of a job."""
