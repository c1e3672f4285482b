"""All that is known of earlier format versions.

Some of it is a rewrite of a file as it is read. The rest needs today's queries, passages or settings, so the file is
only marked then, and the store asks a function here when it has those.
"""
