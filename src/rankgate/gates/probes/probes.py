"""The probes. Each takes a scorer at work on one dataset, and gives a few figures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice, zip_longest
from pathlib import Path
from statistics import fmean
from typing import Protocol, TypeVar

import numpy as np

from rankgate.backends.calls import DROPPED, Doc, Request, ScoreResult, without_dropped
from rankgate.data.candidates import Candidates
from rankgate.decisions.contest import query_keys
from rankgate.errors import RankgateError
from rankgate.gates.probes.negation import BUILT_IN, read_pairs
from rankgate.metrics import separation
from rankgate.metrics.evaluate import evaluate, tie_ranges
from rankgate.metrics.measures import NDCG_10
from rankgate.runs import best_first
from rankgate.stats.readings import Reading
from rankgate.systems.system import Output, System, doc_of, requests_for

T = TypeVar("T")


class UnmeasurableError(RankgateError):
    """The dataset or the scorer does not give the probe what it needs."""


class ScoreRequests(Protocol):
    def __call__(self, requests: list[Request], part: str, *, cached: bool = True) -> list[ScoreResult]:
        """`part` names the set of requests."""


@dataclass(frozen=True)
class Bench:
    """A scorer's output on one dataset, and a way to ask it more."""

    output: Output
    score: ScoreRequests
    live_queries: int = 20
    """How many queries the probes that bypass the cache use."""
    negation_pairs: Path = BUILT_IN

    @property
    def candidates(self) -> Candidates:
        return self.output.candidates

    def sample(self) -> list[Request]:
        """Return up to `live_queries` requests, evenly spaced among those with at least two passages."""
        requests = [request for request in requests_for(self.candidates) if len(request.docs) > 1]
        size = min(self.live_queries, len(requests))
        spaced = [requests[step * len(requests) // size] for step in range(size)]
        return _require(spaced, "list has two candidates")


def _changes_top(before: Sequence[float], now: Sequence[float]) -> bool:
    """Whether the top passage changed. No swap is forgiven as noise: only a tie both times is no change."""
    old = best_first(before)[0]
    new = best_first(now)[0]
    emptied = (before[old] == DROPPED) != (now[new] == DROPPED)
    return emptied or before[old] > before[new] or now[new] > now[old]


def _shifts(before: Sequence[float], now: Sequence[float]) -> list[float]:
    """Return how far each score moved, among the passages that were kept both times."""
    shifts = [abs(old - new) for old, new in zip(before, now, strict=True) if DROPPED not in (old, new)]
    return shifts or [0.0]


def _by_query(requests: Sequence[Request], values: Sequence[float]) -> dict[str, float]:
    keys = query_keys(request.query for request in requests)
    return dict(zip(keys, map(float, values), strict=True))


def nothing_relevant(bench: Bench) -> Reading:
    """Can the top score tell a list with an answer from its twin, whose relevant passages were replaced?"""
    twins = _twins_without_answers(bench.candidates)
    _require(twins, "answerable list has enough passages below it for a twin; lower top_k")
    results = dict(zip(bench.candidates.lists, bench.output.results, strict=True))
    present = [results[twin.name] for twin in twins]
    absent = bench.score(twins, "twins")
    tops = [max(result.scores) for result in present]
    twin_tops = [max(result.scores) for result in absent]
    lowest = min(_require(without_dropped(tops), "answerable list has a passage left"))
    threshold = max(separation.threshold_at_90_recall(tops), lowest)
    figures = {
        "auroc": separation.auroc(tops, twin_tops),
        "false_accept_rate": fmean(top >= threshold for top in twin_tops),
        "threshold": max(present[tops.index(threshold)].reported),
    }
    for signal, sign in (("none", -1), ("any", 1)):
        positives = _signal_values(present, signal, sign)
        negatives = _signal_values(absent, signal, sign)
        if len(positives) == len(negatives) == len(twins):
            figures[f"{signal}_auroc"] = separation.auroc(positives, negatives)
    samples = {"auroc": _by_query(twins, separation.auroc_parts(tops, twin_tops))}
    return Reading(size=len(twins), figures=figures, samples=samples)


def _twins_without_answers(candidates: Candidates) -> list[Request]:
    """Return a twin of each answerable list that has enough spare passages to replace its relevant ones."""
    twins = []
    for name, listed in candidates.lists.items():
        relevant = listed.query.labels.relevant()
        irrelevant = [doc for doc in listed.ids + listed.spares if doc not in relevant]
        if listed.answerable and len(irrelevant) >= len(listed.ids):
            docs = [doc_of(candidates, doc) for doc in irrelevant[: len(listed.ids)]]
            twins.append(Request(listed.query.text, docs, name))
    return twins


def _signal_values(results: Sequence[ScoreResult], signal: str, sign: int) -> list[float]:
    """Return a signal times `sign`, from each result that has it."""
    return [
        sign * result.signals[signal] for result in results if result.signals and signal in result.signals
    ]


def calibration(bench: Bench) -> Reading:
    """Of the passages scored about 0.7, are about 70% relevant?"""
    claimed: list[float] = []
    right: list[bool] = []
    for name, ranking in bench.output.run.items():
        if bench.candidates.lists[name].answerable:
            relevant = bench.candidates.labels[name].relevant()
            claimed += ranking.probabilities or []
            right += [doc in relevant for doc in ranking.ids]
    _require(claimed, "answerable list has probabilities")
    if not all(0 <= value <= 1 for value in claimed):
        raise RankgateError(
            "the scores claim to be probabilities, but some are outside 0 to 1", "Run `rankgate check`."
        )
    curve = separation.reliability(claimed, right)
    figures = {"ece": separation.calibration_error(curve)}
    return Reading(size=len(claimed), figures=figures, curves={"reliability": curve})


def confidence(bench: Bench) -> Reading:
    """A judge's stated confidence in its pick, against how often the pick was relevant."""
    stated = []
    right = []
    for listed, result in zip(bench.candidates.lists.values(), bench.output.results, strict=True):
        if result.signals and "confidence" in result.signals:
            pick = int(result.signals["pick"])
            stated.append(result.signals["confidence"])
            if pick >= 0:
                right.append(listed.ids[pick] in listed.query.labels.relevant())
            else:  # It picked no passage.
                right.append(not listed.answerable)
    _require(stated, "answer came with a confidence")
    curve = separation.reliability(stated, right)
    figures = {"mean_confidence": fmean(stated), "pick_accuracy": fmean(right)}
    figures["confidence_ece"] = separation.calibration_error(curve)
    return Reading(size=len(stated), figures=figures, curves={"reliability": curve})


def negation(bench: Bench) -> Reading:
    """A pair is right only if each query scores its own passage strictly higher."""
    # Like the invariants' made-up passages, these borrow real fields, so that code that reads them works.
    metadata = max(bench.candidates.metadata.values(), key=len, default={})
    ids = list(islice(cycle(bench.candidates.passages), 2)) or ["1", "2"]
    requests = []
    for request in read_pairs(bench.negation_pairs):
        docs = [Doc.of(text, doc, metadata) for text, doc in zip(request.docs, ids, strict=True)]
        requests.append(request._replace(docs=docs))
    scores = [result.scores for result in bench.score(requests, "negation")]
    right = [
        first[0] > first[1] and second[1] > second[0]
        for first, second in zip(scores[::2], scores[1::2], strict=True)
    ]
    samples = {"paired_accuracy": _by_query(requests[::2], right)}
    return Reading(size=len(right), figures={"paired_accuracy": fmean(right)}, samples=samples)


def order(bench: Bench) -> Reading:
    """Does the order in which passages are sent change the result?"""
    requests = bench.sample()
    forward = bench.score(requests, "forward", cached=False)
    reversed_requests = [request._replace(docs=request.docs[::-1]) for request in requests]
    backward = bench.score(reversed_requests, "reversed", cached=False)
    changed = []
    shifts = []
    for ahead, behind in zip(forward, backward, strict=True):
        changed.append(_changes_top(ahead.scores, behind.scores[::-1]))
        shifts.append(fmean(_shifts(ahead.reported, behind.reported[::-1])))
    curves = {
        "score_by_position": _mean_score_by_position(forward),
        "score_by_position_reversed": _mean_score_by_position(backward),
    }
    samples = {
        "reversed_top_changes": _by_query(requests, changed),
        "reversed_score_change": _by_query(requests, shifts),
    }
    figures = {name: fmean(by_query.values()) for name, by_query in samples.items()}
    return Reading(size=len(requests), figures=figures, curves=curves, samples=samples)


def _mean_score_by_position(results: Sequence[ScoreResult]) -> list[list[float]]:
    """Return [position, mean score] for each position, from 1, at which any passage was kept."""
    rows = [result.reported for result in results]
    curve = []
    for position, column in enumerate(zip_longest(*rows), 1):
        scores = without_dropped([score for score in column if score is not None])
        if scores:
            curve.append([position, fmean(scores)])
    return curve


def repeatability(bench: Bench) -> Reading:
    """The same calls, three times."""
    requests = bench.sample()
    first = bench.score(requests, "first", cached=False)
    second = bench.score(requests, "second", cached=False)
    third = bench.score(requests, "third", cached=False)
    pairs = [*zip(first, second, strict=True), *zip(first, third, strict=True)]
    drifts = [max(_shifts(original.reported, repeat.reported)) for original, repeat in pairs]
    figures = {
        "mean_drift": fmean(drifts),
        "max_drift": max(drifts),
        "repeat_top_changes": fmean(
            _changes_top(original.scores, repeat.scores) for original, repeat in pairs
        ),
    }
    return Reading(size=len(requests), figures=figures)


def ties(bench: Bench) -> Reading:
    """How much is left to the order of ties, and how far relevant passages stand from the others."""
    run = bench.output.run
    labels = bench.candidates.labels
    rankings = [ranking for ranking in run.values() if len(ranking.ids) > 1]
    _require(rankings, "list has two candidates")
    ranges = tie_ranges(run, labels, evaluate(run, labels, [NDCG_10]))
    low, high = ranges.get(NDCG_10, (0.0, 0.0))
    figures = {
        "tied_top_share": fmean(ranking.scores[0] == ranking.scores[1] for ranking in rankings),
        "ndcg_tie_range": high - low,
    }

    all_scores: list[float] = []
    gaps = []
    for name, ranking in run.items():
        scores = ranking.probabilities or ranking.scores
        all_scores += scores
        relevant = labels[name].relevant()
        scored = list(zip(ranking.ids, scores, strict=True))
        good = [score for doc, score in scored if doc in relevant]
        other = [score for doc, score in scored if doc not in relevant]
        if good and other:
            gaps.append(fmean(good) - fmean(other))

    if min(all_scores) >= 0:  # A logit of 0 is no zero.
        figures["zero_score_share"] = fmean(score <= 1e-6 for score in all_scores)
    spread = float(np.std(all_scores)) if gaps else 0.0
    if spread:
        figures["gap"] = fmean(gaps)
        figures["standard_gap"] = fmean(gaps) / spread
    return Reading(size=len(rankings), figures=figures)


PROBES: dict[str, Callable[[Bench], Reading]] = {
    "nothing-relevant": nothing_relevant,
    "calibration": calibration,
    "confidence": confidence,
    "negation": negation,
    "order": order,
    "ties": ties,
    "repeatability": repeatability,
}


def applies(probe: str, system: System) -> bool:
    if not system.takes_candidates:  # Then it has no scores either.
        return False
    scorer = system.scorer
    if not scorer:
        return probe == "ties"
    claims = {"calibration": scorer.traits.probabilities, "confidence": scorer.traits.confidence}
    return claims.get(probe, True)


def _require(items: list[T], what: str) -> list[T]:
    if not items:
        raise UnmeasurableError(f"the probe cannot be measured: no {what}", "Leave it out.")
    return items
