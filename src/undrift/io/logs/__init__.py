"""An IMU's log: its formats, columns and units."""
