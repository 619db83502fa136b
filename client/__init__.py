"""What runs on the user's side: routes to brokers, the Python API, the prompt and the editors' port."""
