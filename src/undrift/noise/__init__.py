"""The Allan deviation, and the noise terms behind it."""
