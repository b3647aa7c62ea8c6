"""The classical stage's robust least-squares fit."""
