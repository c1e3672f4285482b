"""From a score for every passage to a query's best, within its pool and without its exclusions."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankgate.data.dataset import Dataset, Query


class Selection:
    def __init__(self, dataset: Dataset, depth: int) -> None:
        self._ids = list(dataset.passages)
        self._depth = depth

    @cached_property
    def _index_of_id(self) -> dict[str, int]:
        return {doc: index for index, doc in enumerate(self._ids)}

    def best(self, query: Query, scores: NDArray[Any], above: float = -np.inf) -> list[str]:
        """Return the ids of the query's best passages, given a score for each passage of the corpus.

        A passage must score `above` the given value, but a pool is kept whole, whatever its scores. Ties keep
        the order of the pool, or else of the corpus.
        """
        if query.pool is not None:
            hits = np.array([self._index_of_id[doc] for doc in query.pool], dtype=np.intp)
        else:
            hits = _shortlist(scores, self._depth + len(query.excluded), above)
        if query.excluded:
            excluded = [self._index_of_id.get(doc, -1) for doc in query.excluded]
            hits = hits[~np.isin(hits, excluded)]
        best_first = np.argsort(-scores[hits], kind="stable")
        return [self._ids[index] for index in hits[best_first[: self._depth]]]


def _shortlist(scores: NDArray[Any], wanted: int, above: float) -> NDArray[np.intp]:
    """Return the indices of some scores `above` the given value, among which are the `wanted` highest."""
    # The best of a sample bound the best of all, which spares sorting a large corpus.
    sample = scores[::64]
    if len(sample) > wanted:
        bound = np.partition(sample, -wanted)[-wanted]
        if bound > above:
            return np.flatnonzero(scores >= bound)
    return np.flatnonzero(scores > above)
