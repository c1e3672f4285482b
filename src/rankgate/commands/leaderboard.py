"""`rankgate leaderboard`: the last run's scorers across datasets, and where they differ."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rankgate.commands.report_data import ReportData
from rankgate.decisions.contest import Contest
from rankgate.decisions.standings import TOP_1
from rankgate.errors import RankgateError
from rankgate.metrics.measures import Metric
from rankgate.stats.comparison import EPSILON
from rankgate.stats.gaps import Gap, Samples, gaps, samples_of
from rankgate.stats.leaderboard import Basis, Leaderboard, leaderboards
from rankgate.stored import Record
from rankgate.systems.replay import FIRST_STAGE
from rankgate.words import suggest


class PooledSlice(Record):
    name: str
    queries: int
    means: dict[str, float]
    """By scorer."""


class Worse(Record):
    """A query that some scorer ranks worse than the first stage does, or with none, than the default."""

    dataset: str
    query: str
    text: str | None
    before: float
    changes: dict[str, float]
    """By scorer."""


class Study(Record):
    """All but `boards` are about the headline datasets."""

    basis: Basis
    metric: str
    boards: list[Leaderboard]
    gaps: list[Gap] = []
    slices: list[PooledSlice] = []
    worse_than: str | None = None
    worse: list[Worse] = []
    """The largest loss first."""


def study(
    evidence: ReportData, basis: Basis, metrics: Sequence[Metric] = (), against: str | None = None
) -> Study:
    """The gaps are against the default unless `against` names another, and on `metrics` as well as the gated ones."""
    found = Study(basis=basis, metric=evidence.metrics[0].key, boards=leaderboards(evidence.entries, basis))
    if not (sides := evidence.side_by_side(evidence.headline, [*evidence.metrics, TOP_1, *metrics], basis)):
        return found
    contest, names = sides
    if against and against not in names:
        raise RankgateError(
            f"the last run did not measure '{against}' on every dataset", suggest(against, names)
        )
    default = evidence.defaults.get(evidence.profile or "")
    against = (
        against
        or (default if default in names else None)
        or next((n for n in names if n != FIRST_STAGE), FIRST_STAGE)
    )
    reference = FIRST_STAGE if FIRST_STAGE in names else against
    slices = {name: contest.slices(name) for name in names}
    details = {
        "gaps": [gap for name in names if name != against for gap in _gaps(evidence, contest, name, against)],
        "slices": [
            PooledSlice(name=label, queries=size, means={name: slices[name][label][1] for name in names})
            for label, (size, _) in slices[against].items()
        ],
        "worse_than": reference,
        "worse": sorted(
            _worse(contest, names, reference, show_text=evidence.show_text),
            key=lambda each: min(each.changes.values()),
        ),
    }
    return found.model_copy(update=details)


def _gaps(evidence: ReportData, contest: Contest, name: str, against: str) -> Iterator[Gap]:
    def probed(scorer: str) -> list[Samples]:
        return [
            samples_of(next((row.probes for row in dataset.rows if row.scorer == scorer), {}))
            for dataset in evidence.datasets
            if dataset.source in contest.candidates
        ]

    for metric in contest.metrics:
        yield Gap.of(name, against, metric.key, contest.difference(name, against, metric))
    yield from gaps(name, probed(name), against, probed(against))


def _worse(contest: Contest, names: Sequence[str], reference: str, *, show_text: bool) -> Iterator[Worse]:
    compared = {name: contest.comparisons(name, reference) for name in names if name != reference}
    for source, candidates in contest.candidates.items():
        for query, each in candidates.lists.items():
            changes = {name: one[source].of(contest.metric, query) for name, one in compared.items()}
            if any(change.delta < -EPSILON for change in changes.values()):
                yield Worse(
                    dataset=str(source),
                    query=query,
                    text=each.query.text if show_text else None,
                    before=next(iter(changes.values())).before,
                    changes={name: change.delta for name, change in changes.items()},
                )
