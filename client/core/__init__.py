"""What every feature of the client uses: routes, brokers, sessions and processes. It imports no feature."""
