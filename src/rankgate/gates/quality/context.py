"""What reaches the LLM from a system that returns only some passages: answers, empty results, and how much text."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import fmean

from rankgate.metrics.evaluate import evaluate
from rankgate.metrics.measures import ANSWERED
from rankgate.record.notes import ContextReturned
from rankgate.runs import Run
from rankgate.stats.comparison import Change
from rankgate.stats.figures import Figure
from rankgate.store.compared import Compared
from rankgate.suite.settings import QualitySettings
from rankgate.systems.system import Output


def context_of(name: str, output: Output) -> ContextReturned:
    queries = output.candidates.lists
    return ContextReturned(
        name=name,
        answered=evaluate(output.run, output.candidates.labels, [ANSWERED]).mean(ANSWERED),
        empty=fmean(_gets_nothing(output.run, query) for query in queries),
        characters=fmean(output.characters.get(query, 0) for query in queries),
    )


def context_figures(output: Output, compared: Compared, limits: QualitySettings) -> Iterator[Figure]:
    """Yield the shares of queries with an answer and with nothing, and the size of what is returned.

    Returning everything would max out the first two, which is why the size is held too.
    Where less is better, the values are negated.
    """
    if output.cuts:
        answers = compared.settled.changes(ANSWERED)
        yield Figure("answers", str(ANSWERED), answers, limits.max_mean_drop, account="answered at all")

        empty = {}
        for name, line in compared.lines.items():
            got_nothing = line.size == 0
            empty[name] = Change(-got_nothing, -_gets_nothing(compared.settled.now.run, name))
        yield Figure("empty", "empty", empty, limits.max_mean_drop, account="empty", sign=-1)

    sizes = {}
    for name, line in compared.lines.items():
        if line.characters is not None:
            sizes[name] = Change(-line.characters, -output.characters.get(name, 0))
    if sizes:
        growth = limits.max_context_ratio - 1
        yield Figure("context", "characters", sizes, growth, account="characters", sign=-1, relative=True)


def _gets_nothing(run: Run, query: str) -> bool:
    return query not in run or not run[query].ids
