"""The residual network: its data, its two recipes, and the choice of where to stop."""
