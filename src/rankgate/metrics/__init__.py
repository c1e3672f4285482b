"""Ranking metrics. Pure functions: no files, no pytest, no models."""
