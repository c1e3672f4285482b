"""File formats, read as rows: tables, JSON, workbooks, and the qrels and runs of TREC."""
