"""The first stage that saved runs bring with them: the passages that any of them lists."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from rankgate.data.formats.trec import read_run
from rankgate.systems.first_stages.settings import StageSettings
from rankgate.systems.replay import Replay
from rankgate.systems.specs import resolve


def stage_of_runs(specs: Sequence[str], start: Path) -> StageSettings | None:
    """Return the runs' own first stage, or None unless every system is a run that is replayed whole.

    Paths start from `start`.
    """
    systems = [resolve(spec, start) for spec in specs]
    files = [system.path for system in systems if isinstance(system, Replay) and system.is_whole]
    if not files or len(files) < len(systems):
        return None

    names = []
    for path in files:
        name = os.path.relpath(path, start) if path.is_relative_to(start) else str(path)
        if name not in names:
            names.append(name)
    return StageSettings(kind="run", path=names, top_k=_most_passages_for_a_query(files))


def _most_passages_for_a_query(files: Sequence[Path]) -> int:
    """Return the most distinct passages that the runs, taken together, list for any one query."""
    runs = [read_run(path) for path in files]
    counts = []
    for query in set().union(*runs):
        docs: set[str] = set()
        for run in runs:
            if query in run:
                docs.update(run[query].ids)
        counts.append(len(docs))
    return max(counts, default=1)
