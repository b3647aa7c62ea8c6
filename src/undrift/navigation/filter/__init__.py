"""The ESKF and the UKF, and their aids."""
