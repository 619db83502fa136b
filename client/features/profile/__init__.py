"""`raydbg profile`: where a running job's time goes, rank beside rank."""
