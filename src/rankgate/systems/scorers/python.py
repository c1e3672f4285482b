"""The user's own scorer: a function, a class with a `score` method, or a framework's reranker."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

from rankgate.backends.calls import DROPPED, Doc, Request, ScoreResult, fields_of, none_to_dropped
from rankgate.processes.user_code import UserCodeError
from rankgate.systems.live import Traits
from rankgate.systems.noise import ARITHMETIC
from rankgate.systems.scorers.scorer import Scorer
from rankgate.systems.user_code import Code, CodeSettings


class PythonSettings(CodeSettings):
    pointwise: bool = True
    probabilities: bool = False
    range: tuple[float, float] | None = None

    operational = CodeSettings.operational | {"pointwise", "probabilities", "range"}


class PythonScorer(Code, Scorer):
    settings_type = PythonSettings
    settings: PythonSettings
    engine = ("processes/user_code/frameworks.py", "processes/user_code/watch.py")
    role = "scorer"
    shape = "a function (query, docs), a class with such a `score` method, or a framework's reranker"

    @property
    def traits(self) -> Traits:
        settings = self.settings
        if settings.range:
            low, high = settings.range
        elif settings.probabilities:
            low, high = 0, 1
        else:
            low, high = -math.inf, math.inf
        # That it is a framework's reranker, and so not pointwise, shows only once it is loaded.
        is_loaded = "function" in vars(self)
        pointwise = settings.pointwise and not (is_loaded and self.code.loaded.listwise)
        return Traits(pointwise, low, high, settings.probabilities, self.noise(ARITHMETIC))

    def run(self, requests: Sequence[Request]) -> Iterator[ScoreResult]:
        for position, request in enumerate(requests):
            scores = self.call(request, list(request.docs))
            yield ScoreResult(position, scores, scores if self.settings.probabilities else None)

    def call_directly(self, query: str, docs: list[str]) -> ScoreResult:
        """The user's function gets this very list, uncut, and its answer is not checked."""
        return ScoreResult(0, self.call(Request(query, docs), docs))

    def call(self, request: Request, docs: list[str]) -> list[float]:
        """Return the scores that the user's function gives. If it edits its list, `docs` shows that afterwards."""
        function = self.function
        is_single = len(docs) == 1
        if self.watched:
            docs[:] = [Doc.of(doc, *fields_of(doc)) for doc in docs]
        else:
            # In a worker it edits a copy. Here, an edit of metadata must not reach the next query either.
            docs[:] = [Doc.of(doc, *deepcopy(fields_of(doc))) for doc in docs]
        try:
            returned = self.code.call(function, request.query, docs)
        except UserCodeError as error:
            remedy = error.remedy or "Fix the scorer; no query is skipped."
            raise self.fault(request, error.what, remedy, error.detail) from error
        return self._read_scores(request, returned, is_single)

    def _read_scores(self, request: Request, returned: Any, is_single: bool) -> list[float]:
        # FlagEmbedding, and squeeze(), leave a single document's score bare.
        is_bare = is_single and isinstance(returned, int | float)
        try:
            scores = _numbers([returned] if is_bare else returned)
        except OverflowError:
            what = "returned a number too large for a float"
            raise self.fault(request, what, "Scale its scores down.") from None
        except TypeError:
            what = f"returned a {type(returned).__name__} that is not one number for each document"
            raise self.fault(request, what, "Return a flat list or array, in input order.") from None
        if DROPPED in scores:
            what = f"returned -inf for document {scores.index(DROPPED) + 1}"
            raise self.fault(request, what, "Scores must be finite. To drop a passage, return None for it.")
        return none_to_dropped(scores)


def _numbers(returned: Any) -> list[float | None]:
    """Return the numbers in a flat list or one column. Arrays, tensors and generators have become lists by now."""
    if not isinstance(returned, list | tuple):
        raise TypeError
    flat = [value[0] if isinstance(value, list) and len(value) == 1 else value for value in returned]
    if not all(isinstance(value, int | float | None) for value in flat):
        raise TypeError
    return [None if value is None else float(value) for value in flat]
