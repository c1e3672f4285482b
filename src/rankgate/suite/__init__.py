"""A suite on disk, and the work that its gates and commands ask of it."""
