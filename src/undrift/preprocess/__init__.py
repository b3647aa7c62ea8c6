"""Work on a whole log before it is used: checks, repairs, rests, delays and filtering."""
