"""Pedestrian dead reckoning: an IMU on a foot, with zero-velocity updates (ZUPT)."""
