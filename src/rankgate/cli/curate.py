"""`rankgate lint` and `rankgate pin`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from rankgate.cli.common import (
    DATASET,
    AsJson,
    Columns,
    Corpus,
    Grades,
    Language,
    OnlyQueriesOf,
    Split,
    SuitePath,
    chosen_metrics,
    dataset_settings,
    opened,
    show,
    show_json,
)
from rankgate.errors import RankgateError


def lint(
    dataset: Annotated[str | None, DATASET] = None,
    corpus: Corpus = None,
    language: Language = None,
    column: Columns = None,
    grade: Grades = None,
    split: Split = None,
    only_queries_of: OnlyQueriesOf = None,
    folder: SuitePath = Path(),
    as_json: AsJson = False,
) -> None:
    """Find what in a dataset, by default the suite's, would make a gate lie. Exits with 1 if there is any."""
    from rankgate.cache import Cache
    from rankgate.commands import lint as rules
    from rankgate.commands.inputs import Inputs
    from rankgate.commands.lint_suite import lint_suite
    from rankgate.progress import Progress
    from rankgate.reports.prose.text import wrap
    from rankgate.stats.verdict import DEFAULT_MARGIN

    if dataset:
        settings = dataset_settings(
            dataset,
            column,
            grade,
            corpus=corpus,
            language=language,
            split=split,
            only_queries_of=only_queries_of,
        )
        candidates = Inputs.of(settings, []).candidates(Cache.locate(None), Progress())
        found = {dataset: list(rules.lint(candidates, None, DEFAULT_MARGIN, {}))}
    else:
        with opened(folder) as suite:
            found = dict(lint_suite(suite))
    if as_json:
        as_dicts = {}
        for name, problems in found.items():
            as_dicts[name] = [problem._asdict() for problem in problems]
        show_json(as_dicts)
    else:
        for name, problems in found.items():
            lines = [wrap(f"{problem.rule}: {problem.what} {problem.remedy}", "  ") for problem in problems]
            show("\n".join([f"{name}:", *(lines or ["  nothing found"])]))
    raise typer.Exit(1 if any(found.values()) else 0)


def pin(
    query: Annotated[str | None, typer.Argument(metavar="[QUERY_ID | QUESTION]")] = None,
    answer: Annotated[
        str | None, typer.Option(metavar="QUOTE", help="Add this label for the question first.")
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the suite's primary metric.")
    ] = None,
    scorer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the first that is gated.")
    ] = None,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="As in suite.yaml.")] = None,
    floor: Annotated[float | None, typer.Option(min=0, max=1, help="The figure that it must keep.")] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Why it is pinned.")] = None,
    folder: SuitePath = Path(),
) -> None:
    """Make a query a test of its own. With no query, list those that the reranker makes worse."""
    from rankgate.commands import pin as pinning
    from rankgate.reports.prose.moves import one_line
    from rankgate.reports.prose.text import wrap
    from rankgate.words import queries

    if answer is not None and not (query and query.strip() and answer.strip()):
        raise RankgateError(
            "--answer takes a quote, and goes with a question", 'Write: pin "a question" --answer "a quote"'
        )
    with opened(folder) as suite:
        subject = pinning.choose(suite, scorer, dataset, query)
        chosen = chosen_metrics(metric, None)[0] if metric else suite.plan.metrics[0]
        if not query:
            worse = pinning.against_first_stage(suite, subject, chosen)
            lines = [f"{subject} ranks {queries(len(worse))} worse than the first stage did."]
            lines += [one_line(loss) for loss in worse]
            if worse:
                lines.append("Pin one with `rankgate pin QUERY_ID`.")
        else:
            if answer:
                added = pinning.add_complaint(suite, subject, query, answer, chosen, floor, note)
            else:
                added = pinning.pin_for(suite, subject, query, chosen, floor, note)
                pinning.add_pin(suite, added)
            how = "as a known failure, which goes red once it reaches" if "known_failure" in added else "at"
            lines = [f"Pinned {added['query']} for {subject} {how} {chosen} {added['floor']:g}."]
    show(wrap("\n".join(lines)))
