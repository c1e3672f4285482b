"""Finding and loading Hugging Face checkpoints, for first stages and scorers alike."""
