"""The jobs, as Python functions."""
