"""Evidence about a sensor's errors, and the solver that turns it into a model."""
