"""The sensors beside the IMU: GNSS, a magnetometer and a camera."""
