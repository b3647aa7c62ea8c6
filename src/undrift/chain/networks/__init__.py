"""The networks at run time, and their guard."""
