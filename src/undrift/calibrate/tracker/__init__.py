"""What the tracker needs to know of a sensor and of its platform."""
