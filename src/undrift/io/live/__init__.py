"""Logs that are read as they arrive: stdin and serial ports."""
