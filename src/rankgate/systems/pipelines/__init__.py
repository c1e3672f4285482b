"""Systems that find their own passages: the user's pipeline in Python, and a search service."""
