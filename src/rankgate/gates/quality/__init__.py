"""The quality gates: one system on one dataset, against its baseline."""
