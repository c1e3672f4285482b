"""The cache of scores: its keys, and what it keeps."""
