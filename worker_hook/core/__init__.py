"""What every feature and front end in a job uses: pauses, tracing, inspection and the link. It imports neither."""
