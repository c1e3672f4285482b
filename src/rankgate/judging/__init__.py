"""Baselines and decisions. Pure functions: no files, no pytest, no models."""
