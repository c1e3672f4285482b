"""Files of queries with their labels: which column is what, and what the rows of a query say."""
