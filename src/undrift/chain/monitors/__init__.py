"""Checks on a stream: its stamps, its samples, and whether the calibration fits it."""
