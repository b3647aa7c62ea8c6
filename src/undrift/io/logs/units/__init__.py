"""Find the units of a log, and convert it to SI."""
