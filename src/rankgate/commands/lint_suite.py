"""`rankgate lint` on a suite. It calls no model: the rerankers' results are read from their baselines."""

from __future__ import annotations

from collections.abc import Iterator

from rankgate.commands.lint import Problem, lint, shared_queries
from rankgate.stats.verdict import DEFAULT_MARGIN
from rankgate.suite.plan import Subject
from rankgate.suite.suite import Suite


def lint_suite(suite: Suite) -> Iterator[tuple[str, list[Problem]]]:
    """Yield the name and the problems of each gated dataset, under each of its first stages."""
    scorers = suite.settings.scorers
    cuts = [suite.runs.system(name).settings.max_chars for name in scorers]
    shortest_cut = min((cut for cut in cuts if cut), default=None)
    margin = min((profile.margin for profile in suite.settings.profiles.values()), default=DEFAULT_MARGIN)
    datasets = {source.dataset: suite.lists.of(source) for source in suite.plan.sources}
    shared = list(shared_queries(datasets))
    for source in suite.plan.sources:
        if not suite.is_gated(source):
            continue
        runs = {}
        for name in scorers:
            for baseline in suite.store.known(Subject(name, source).key()):
                runs[name] = {query: line.ranking for query, line in baseline.lines.items()}
        problems = list(lint(suite.lists.of(source), shortest_cut, margin, runs))
        problems += [problem for dataset, problem in shared if dataset == source.dataset]
        yield str(source), problems
