"""A system's output as a measurement for the store, with what a baseline says of the system itself."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from rankgate.errors import RankgateError
from rankgate.metrics.measures import Metric
from rankgate.store.baseline_file import Header, Key
from rankgate.store.baseline_store import BaselineStore
from rankgate.store.migrations import version_1
from rankgate.store.rankings import Rankings
from rankgate.suite.plan import Subject
from rankgate.suite.scoring import Scoring
from rankgate.suite.suite import Suite
from rankgate.systems.cache.keys import weights_identity
from rankgate.systems.live import LiveSystem
from rankgate.systems.packages import MOST_PACKAGES, changed_versions, packages_of, providers_of
from rankgate.systems.system import Output, requests_for
from rankgate.words import some

_REPEATED_QUERIES = 10
_REPEATS = 2


def rankings(
    suite: Suite, subject: Subject, part: str, output: Output, metrics: Sequence[Metric]
) -> Rankings:
    """Return the output as a measurement that is held to no figure yet."""
    header = suite.once((Header, subject), partial(_header, suite, subject, output))
    output = replace(output, allowance=header.allowance)
    corpus = partial(suite.lists.corpus, subject.source)
    return Rankings(subject.key(part), header, output, metrics, corpus=corpus)


def _header(suite: Suite, subject: Subject, output: Output) -> Header:
    system = suite.runs.system(subject.scorer)
    weights = None
    if system.live and system.settings.recorded and not suite.options.record:
        weights = suite.scoring.recording(subject, system.live).weights
    elif system.live:
        weights = weights_identity(system.live, suite.cache)
    return Header(
        settings=system.settings.identity(),
        weights=weights,
        allowance=_allowance(suite, subject, output),
        packages=packages(suite, subject),
    )


def packages(suite: Suite, subject: Subject) -> dict[str, str] | None:
    """Return the versions that an update stores. A recording is replayed by none of those installed here."""
    if not suite.options.update:
        return None
    versions = providers_of(suite.lists.stage(subject.source).imported_modules)
    if system := suite.runs.live(subject.scorer):
        versions |= packages_of(system)
    return dict(sorted(versions.items())) or None


@contextmanager
def naming_packages(store: BaselineStore, key: Key) -> Iterator[None]:
    """If the system cannot run, say which of its packages have changed since it could."""
    try:
        yield
    except RankgateError as error:
        stored = store.known(key)
        changes = changed_versions(stored[0].header.packages or {}) if stored else []
        if not changes:
            raise
        remedy = f"{error.remedy}\nPackages that differ from the baseline's: {some(changes, MOST_PACKAGES)}."
        raise RankgateError(
            error.cause, remedy, path=error.path, line=error.line, detail=error.detail
        ) from None


def _allowance(suite: Suite, subject: Subject, output: Output) -> float | None:
    """Return the gap between scores that counts as noise. A server's is measured along with its baseline."""
    system = suite.runs.system(subject.scorer)
    if not system.noise_is_measured:
        return output.allowance

    baselines = suite.store.known(subject.key()) or suite.store.known(subject.key("pins"))
    stored = baselines[0].header if baselines and not version_1.lacks_allowance(baselines[0].header) else None
    is_known = stored is not None and stored.settings == system.settings.identity()
    # Measuring again at every update would let the allowance grow with no reason.
    must_measure = suite.options.update and (suite.options.reason or not is_known)
    live = suite.runs.live(subject.scorer)
    if live and must_measure:
        return _measure_allowance(suite.scoring, live, output)
    return stored.allowance if stored else output.allowance


def _measure_allowance(scoring: Scoring, system: LiveSystem, output: Output) -> float | None:
    """Repeat some of the calls, and see how far any score moves."""
    calls = zip(requests_for(output.candidates), output.results, strict=True)
    with_docs = [(request, result) for request, result in calls if request.docs]
    step = math.ceil(len(with_docs) / _REPEATED_QUERIES) or 1
    sample = with_docs[::step]

    largest_move = 0.0
    for _ in range(_REPEATS):
        repeated = scoring.again(system, [request for request, _ in sample])
        for (_, first), again in zip(sample, repeated, strict=True):
            for before, now in zip(first.scores, again.scores, strict=False):
                if math.isfinite(before - now):
                    largest_move = max(largest_move, abs(before - now))
    # Two scores can each move that far, towards each other.
    return float(f"{2 * largest_move:.2g}") or None
