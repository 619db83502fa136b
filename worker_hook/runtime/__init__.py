"""What every layer of the hook needs: fault containment, settings, import hooks, and state across forks."""
