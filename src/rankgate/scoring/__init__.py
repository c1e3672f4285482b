"""Scorers, and turning candidate lists into a run through the cache."""
