"""Results in words, tables and plots. Nothing is computed from logs here."""
