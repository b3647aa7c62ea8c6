"""What a recording can calibrate, and what to record next."""
