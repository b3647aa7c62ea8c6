"""What comes with a log: references, fixes, encoders, wheels and cameras."""
