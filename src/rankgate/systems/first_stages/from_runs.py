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
    """None unless every system is a run that is replayed whole. Paths start from `start`."""
    systems = [resolve(spec, start) for spec in specs]
    files = [each.path for each in systems if isinstance(each, Replay) and each.is_whole]
    if not files or len(files) < len(systems):
        return None
    runs = [read_run(path) for path in files]
    sizes = (
        len({doc for run in runs if query in run for doc in run[query].ids}) for query in set().union(*runs)
    )
    paths = (os.path.relpath(path, start) if path.is_relative_to(start) else str(path) for path in files)
    return StageSettings(kind="run", path=list(dict.fromkeys(paths)), top_k=max(sizes, default=1))
