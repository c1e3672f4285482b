"""Sentences and tables that the terminal, Markdown and the HTML report share."""
