"""What a person or an editor talks to. Each is built on `api.py` and the layers beneath it."""
