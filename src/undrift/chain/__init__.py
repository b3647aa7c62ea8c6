"""The causal correction chain. It needs no reference and no training library."""
