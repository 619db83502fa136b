"""Looking into running jobs: node agents, waking, `why`, and the watchdog."""
