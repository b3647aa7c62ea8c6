"""The types and the few pieces of mathematics that every other package shares."""
