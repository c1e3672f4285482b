"""Gate a reranker's quality, speed and sanity in pytest.

Every pytest run in the environment imports this module, so it imports nothing heavy.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from rankgate.errors import RankgateError

if TYPE_CHECKING:
    from rankgate.systems.scorers.scorer import Scorer

__all__ = ["RankgateError", "load_scorer"]


def load_scorer(spec: str | os.PathLike[str], *, as_shipped: bool = False) -> Scorer:
    """Load a scorer, ready for `score`, `rank` and `rerank`.

    `spec` is a name in `scorers/`, a Hugging Face id, a model folder, a YAML file, `file.py:attr` or
    `package.module:attr`. With `as_shipped`, a local model runs the path that its `ships` setting names
    (the stock library path by default) instead of rankgate's faster one.
    """
    from rankgate.processes.user_code import running
    from rankgate.systems.replay import FIRST_STAGE, KeepOrder
    from rankgate.systems.specs import resolve_scorer

    with running("in place"):
        scorer = KeepOrder() if spec == FIRST_STAGE else resolve_scorer(os.fspath(spec))
    if as_shipped:
        scorer = scorer.as_shipped()
    scorer.load()
    return scorer
