"""The first stage, and the frozen lists that every scorer reorders."""
