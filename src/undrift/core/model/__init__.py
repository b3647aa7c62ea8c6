"""What is learned about a sensor: the content of a calibration."""
