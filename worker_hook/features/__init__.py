"""One folder for each feature's part in a job. No feature imports another; `startup/features.py` lists them."""
