"""What was recorded: the IMU's log, and whatever came with it."""
