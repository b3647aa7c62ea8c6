"""Work on a whole log before it is used: rests, delays, alignment and filtering."""
