"""A model's files: finding them, telling their family, and loading them."""
