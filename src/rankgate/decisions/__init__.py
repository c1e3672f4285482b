"""Whether a profile's default should change: the contest, what is uncertain about it, and its record."""
