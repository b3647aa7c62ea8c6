"""Errors of attitude, of trajectories, and between sensors."""
