"""Code that runs in other processes: the user's own, and scorers that are timed or come from another commit."""
