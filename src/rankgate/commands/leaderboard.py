"""`rankgate leaderboard`: the last run's scorers across datasets, and where they differ."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rankgate.commands.report_data import DatasetEvidence, ReportData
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


class LeaderboardDetails(Record):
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
) -> LeaderboardDetails:
    """Return the leaderboards, and where the scorers differ.

    The gaps are against the default unless `against` names another, and on `metrics` as well as the gated ones.
    """
    found = LeaderboardDetails(
        basis=basis, metric=evidence.metrics[0].key, boards=leaderboards(evidence.entries, basis)
    )
    sides = evidence.side_by_side(evidence.headline, [*evidence.metrics, TOP_1, *metrics], basis)
    if not sides:
        return found
    contest, names = sides
    if against and against not in names:
        raise RankgateError(
            f"the last run did not measure '{against}' on every dataset", suggest(against, names)
        )
    against = against or evidence.default_among(names)
    reference = FIRST_STAGE if FIRST_STAGE in names else against

    slices = _pooled_slices(contest, names, against)
    all_gaps: list[Gap] = []
    for name in names:
        if name != against:
            all_gaps += _gaps(evidence, contest, name, against)
    worse = list(_worse(contest, names, reference, show_text=evidence.show_text))
    worse.sort(key=lambda query: min(query.changes.values()))
    details = {"gaps": all_gaps, "slices": slices, "worse_than": reference, "worse": worse}
    return found.model_copy(update=details)


def _pooled_slices(contest: Contest, names: Sequence[str], against: str) -> list[PooledSlice]:
    by_scorer = {name: contest.slices(name) for name in names}
    slices = []
    for label, (size, _) in by_scorer[against].items():
        means = {}
        for name in names:
            _, means[name] = by_scorer[name][label]
        slices.append(PooledSlice(name=label, queries=size, means=means))
    return slices


def _gaps(evidence: ReportData, contest: Contest, name: str, against: str) -> Iterator[Gap]:
    """Yield one scorer's gap to another on each metric, and then on the probes' figures."""
    for metric in contest.metrics:
        yield Gap.of(name, against, metric.key, contest.difference(name, against, metric))
    datasets = [dataset for dataset in evidence.datasets if dataset.source in contest.candidates]
    ours = [_probe_samples(dataset, name) for dataset in datasets]
    theirs = [_probe_samples(dataset, against) for dataset in datasets]
    yield from gaps(name, ours, against, theirs)


def _probe_samples(dataset: DatasetEvidence, scorer: str) -> Samples:
    for row in dataset.rows:
        if row.scorer == scorer:
            return samples_of(row.probes)
    return samples_of({})


def _worse(contest: Contest, names: Sequence[str], reference: str, *, show_text: bool) -> Iterator[Worse]:
    """Yield each query that some scorer ranks worse than `reference` does."""
    compared = {name: contest.comparisons(name, reference) for name in names if name != reference}
    for source, candidates in contest.candidates.items():
        for query, candidate_list in candidates.lists.items():
            changes = {}
            for name, comparisons in compared.items():
                changes[name] = comparisons[source].of(contest.metric, query)
            losses = [change for change in changes.values() if change.delta < -EPSILON]
            if losses:
                yield Worse(
                    dataset=str(source),
                    query=query,
                    text=candidate_list.query.text if show_text else None,
                    before=losses[0].before,  # Every change starts from the reference's value.
                    changes={name: change.delta for name, change in changes.items()},
                )
