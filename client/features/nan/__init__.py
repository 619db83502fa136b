"""`raydbg catch nan`: turns the NaN check on in a running job."""
