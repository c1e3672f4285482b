"""Making labels: a judge's grades, drafted questions, and people's review of both."""
