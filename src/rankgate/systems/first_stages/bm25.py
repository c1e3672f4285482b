"""BM25 with a Snowball stemmer and the language's stopwords."""

from __future__ import annotations

import logging
import shutil
from importlib.metadata import version
from typing import Any

import numpy as np

from rankgate.cache import Cache
from rankgate.data.dataset import Dataset
from rankgate.errors import RankgateError
from rankgate.files import digest, digest_texts
from rankgate.systems.first_stages.selection import Selection
from rankgate.words import suggest

_WITHOUT_SPACES = ("chinese", "japanese", "korean", "thai")
# Two or more letters. The ranges are the scripts of India and Thailand, whose vowel signs `\w` leaves out.
_WORDS = r"[\w\u0900-\u0963\u0966-\u0dff]{2,}"
_LETTER_PAIRS = r"(?=([\w\u0e00-\u0e7f]{2}))"
_MIN_PASSAGES_TO_CACHE = 2000
"""A smaller index is built faster than it is stored."""


def search(dataset: Dataset, depth: int, cache: Cache | None) -> dict[str, list[str]]:
    """Return the ids of each query's best passages. A passage that has no query term is left out."""
    import bm25s

    logging.getLogger("bm25s").setLevel(logging.WARNING)  # It turns its own debug log on.
    options = {"show_progress": False, **_tokenizer_options(dataset.language)}
    if cache is not None and len(dataset.passages) >= _MIN_PASSAGES_TO_CACHE:
        index = _cached_index(dataset, options, cache)
    else:
        index = _build_index(dataset, options)

    query_terms = bm25s.tokenize([query.text for query in dataset.queries], return_ids=False, **options)
    selection = Selection(dataset, depth)
    found = {}
    for query, terms in zip(dataset.queries, query_terms, strict=True):
        term_ids = []
        if index:
            term_ids = index.get_tokens_ids([term for term in terms if term])
        scores = index.get_scores_from_ids(term_ids) if term_ids else np.zeros(len(dataset.passages))
        found[query.id] = selection.best(query, scores, above=0)
    return found


def _build_index(dataset: Dataset, options: dict[str, Any]) -> Any:
    """Return the corpus's index, or None if no passage has a term."""
    import bm25s

    tokens = bm25s.tokenize(list(dataset.passages.values()), **options)
    if not any(tokens.vocab):
        return None
    index = bm25s.BM25()
    index.index(tokens, show_progress=False)
    return index


def _cached_index(dataset: Dataset, options: dict[str, Any], cache: Cache) -> Any:
    """Return the index from the cache, where it is stored the first time."""
    import bm25s

    recipe = [dataset.language, options["token_pattern"], version("bm25s"), version("pystemmer")]
    key = digest([digest_texts(dataset.passages.values()), recipe])
    folder = cache.folder("indexes") / key
    with cache.lock(str(folder)):
        if folder.exists():
            return bm25s.BM25.load(folder, show_progress=False)
        index = _build_index(dataset, options)
        if index:
            # The folder gets its name only once it is whole, in case the run is interrupted.
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            index.save(draft, show_progress=False)
            draft.rename(folder)
        return index


def _tokenizer_options(language: str) -> dict[str, Any]:
    import Stemmer
    from bm25s import stopwords

    if language == "none":
        return {"stemmer": None, "stopwords": [], "token_pattern": _WORDS}
    if language in _WITHOUT_SPACES:
        return {"stemmer": None, "stopwords": [], "token_pattern": _LETTER_PAIRS}
    if language not in Stemmer.algorithms():
        remedy = suggest(language, [*Stemmer.algorithms(), *_WITHOUT_SPACES, "none"])
        raise RankgateError(f"there is no stemmer for the language '{language}'", remedy)
    list_name = "STOPWORDS_EN" if language == "english" else f"STOPWORDS_{language.upper()}"
    words = list(getattr(stopwords, list_name, ()))
    return {"stemmer": Stemmer.Stemmer(language), "stopwords": words, "token_pattern": _WORDS}
