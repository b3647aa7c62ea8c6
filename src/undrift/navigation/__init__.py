"""From samples to a trajectory."""
