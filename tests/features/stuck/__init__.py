"""Looking into running jobs: scouts, waking, `why`, and the watchdog."""
