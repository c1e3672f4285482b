"""The checks' names, and what each needs. Light to import, so that collecting the gates is quick."""

from __future__ import annotations

from rankgate.systems.live import LiveSystem

_SHAPE = ("one-score-each",)
NEEDS: dict[str, tuple[str, ...]] = {
    "one-score-each": (),
    "inputs-unchanged": _SHAPE,
    "repeatable": _SHAPE,
    "pointwise": ("inputs-unchanged", "repeatable"),
    "rank-and-rerank": ("repeatable",),
    "no-documents": _SHAPE,
    "empty-text": _SHAPE,
    "unicode": _SHAPE,
    "special-tokens": _SHAPE,
    "long-text": _SHAPE,
    "not-constant-or-saturated": ("pointwise",),
    "query-matters": ("not-constant-or-saturated",),
    "prefers-answers": ("query-matters",),
    "reads-long-text": ("prefers-answers", "long-text"),
}
"""Each check, and those whose failure would make it fail too, for a misleading reason."""
PIPELINE_NEEDS: dict[str, tuple[str, ...]] = {
    "returns-passages": (),
    "repeatable": ("returns-passages",),
    "query-matters": ("repeatable",),
    **dict.fromkeys(("empty-text", "unicode", "special-tokens", "long-text"), ("returns-passages",)),
}
FIRST_CHECKS = ("one-score-each", "returns-passages")
"""Those that only ask for an answer, and that all the others need."""


def checks_for(scorer: LiveSystem) -> list[str]:
    if not scorer.takes_candidates:
        return list(PIPELINE_NEEDS)
    return [name for name in NEEDS if name != "pointwise" or scorer.traits.pointwise]
