"""Scores that were made elsewhere and committed."""
