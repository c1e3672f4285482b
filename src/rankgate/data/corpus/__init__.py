"""The passages to search."""
