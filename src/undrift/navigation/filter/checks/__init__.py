"""Mistakes in the input that a filter's likelihood reveals."""
