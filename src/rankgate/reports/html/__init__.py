"""The report and the page for review."""
