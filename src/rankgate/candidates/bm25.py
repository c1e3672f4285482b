"""BM25 with a Snowball stemmer and the language's stopwords."""

from __future__ import annotations

import logging

import numpy as np

from rankgate.datasets.dataset import Dataset
from rankgate.errors import RankgateError
from rankgate.words import suggest


def search(dataset: Dataset, language: str, depth: int) -> dict[str, list[str]]:
    """Each query's best passages. Ties keep corpus order, and a passage with no query term is left out."""
    import bm25s

    logging.getLogger("bm25s").setLevel(logging.WARNING)  # It turns its own debug log on.
    options = {"show_progress": False, **_analysis(language.lower())}
    tokens = bm25s.tokenize(list(dataset.passages.values()), **options)
    if not any(tokens.vocab):
        return {query.id: [] for query in dataset.queries}
    index = bm25s.BM25()
    index.index(tokens, show_progress=False)
    ids = list(dataset.passages)
    terms = bm25s.tokenize([query.text for query in dataset.queries], return_ids=False, **options)
    found = {}
    for query, words in zip(dataset.queries, terms, strict=True):
        scores = index.get_scores_from_ids(index.get_tokens_ids([word for word in words if word]))
        hits = np.flatnonzero(scores > 0)
        if len(hits) > depth:
            hits = hits[scores[hits] >= np.partition(scores[hits], -depth)[-depth]]
        found[query.id] = [ids[i] for i in hits[np.argsort(-scores[hits], kind="stable")[:depth]]]
    return found


def _analysis(language: str) -> dict[str, object]:
    import Stemmer
    from bm25s import stopwords

    if language == "none":
        return {"stemmer": None, "stopwords": []}
    if language not in Stemmer.algorithms():
        remedy = suggest(language, [*Stemmer.algorithms(), "none"])
        raise RankgateError(f"there is no stemmer for the language '{language}'", remedy)
    listed = getattr(
        stopwords, "STOPWORDS_EN" if language == "english" else f"STOPWORDS_{language.upper()}", ()
    )
    return {"stemmer": Stemmer.Stemmer(language), "stopwords": list(listed)}
