"""What the labels and the first stage allow, before any model runs."""

from __future__ import annotations

from collections import Counter

from rankgate.data.candidates import Candidates
from rankgate.words import count, excerpt, queries, some


def coverage(name: str, candidates: Candidates, *, show_text: bool) -> list[str]:
    """Return the lines that describe a dataset's queries, labels and first stage."""
    listed = [candidate_list.query for candidate_list in candidates.lists.values()]
    total = sum(len(query.labels.targets or query.labels.relevant()) for query in listed)
    lost = []
    judges: Counter[str] = Counter()
    for query in listed:
        judges.update(query.labels.judges.values())
        may_show = show_text or not query.labels.targets
        for label in query.unmatched:
            lost.append(f'{query.id} "{excerpt(label, 40)}"' if may_show else query.id)

    left_out = f" ({candidates.unjudged:,} more have no labels)" if candidates.unjudged else ""
    if not listed:
        found = f"{queries(candidates.unjudged)} with no labels; {count(candidates.corpus_size, 'passage')}"
    elif candidates.corpus_size:
        found = (
            f"{queries(len(listed))}{left_out} over {count(candidates.corpus_size, 'passage')}; "
            f"{total - len(lost):,} of {count(total, 'label')} found in the corpus"
        )
    else:
        found = f"{queries(len(listed))}{left_out} with {count(total, 'label')}"
    lines = [f"{name}: {found}.", *(f"{name}: {note}" for note in candidates.notes)]
    if judges:
        lines.append(f"{name}: {count(judges.total(), 'label')} made by a model ({some(judges)}).")
    if not candidates.corpus_size:
        return lines
    if lost:
        lines.append(f"{name}: labels that match no passage, and so cannot be met: {some(lost)}.")
    has_first_stage = any(candidate_list.ids for candidate_list in candidates.lists.values())
    misses = candidates.misses if has_first_stage else []
    if misses:
        lines.append(
            f"{name}: the first stage finds nothing relevant for {queries(len(misses))}, "
            f"which no reranker can fix: {some(misses)}."
        )
    if candidates.skipped_files:
        lines.append(f"{name}: files skipped (another type, or no text): {some(candidates.skipped_files)}.")
    return lines
