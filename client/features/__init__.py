"""One folder for each feature's part in the client. No feature imports another."""
