"""Readers and writers: the only place where units and axes are converted."""
