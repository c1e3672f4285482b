"""A reranker that counts the words which a passage shares with the query."""

import re


def words(text):
    return set(re.findall(r"\w+", text.lower()))


def score(query, docs):
    return [len(words(query) & words(doc)) for doc in docs]
