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
        requests = [request for request in requests_for(self.candidates) if len(request.docs) > 1]
        size = min(self.live_queries, len(requests))
        return _require(
            [requests[step * len(requests) // size] for step in range(size)], "list has two candidates"
        )


def _changes_top(before: Sequence[float], now: Sequence[float]) -> bool:
    """A probe counts what happened, so no swap is forgiven. Only a tie both times is no change."""
    old, new = best_first(before)[0], best_first(now)[0]
    emptied = (before[old] == DROPPED) != (now[new] == DROPPED)
    return emptied or before[old] > before[new] or now[new] > now[old]


def _shifts(before: Sequence[float], now: Sequence[float]) -> list[float]:
    """How far each score moved, among the passages that were kept both times."""
    return [abs(x - y) for x, y in zip(before, now, strict=True) if DROPPED not in (x, y)] or [0.0]


def _by_query(requests: Sequence[Request], values: Sequence[float]) -> dict[str, float]:
    return dict(zip(query_keys(ask.query for ask in requests), map(float, values), strict=True))


def nothing_relevant(bench: Bench) -> Reading:
    """Can the top score tell a list with an answer from its twin, whose relevant passages were replaced?"""
    candidates, twins = bench.candidates, []
    for name, each in candidates.lists.items():
        relevant = each.query.labels.relevant()
        ids = [doc for doc in each.ids + each.spares if doc not in relevant][: len(each.ids)]
        if each.answerable and len(ids) == len(each.ids):
            twins.append(Request(each.query.text, [doc_of(candidates, doc) for doc in ids], name))
    _require(twins, "answerable list has enough passages below it for a twin; lower top_k")
    everything = dict(zip(candidates.lists, bench.output.results, strict=True))
    present, absent = [everything[twin.name] for twin in twins], bench.score(twins, "twins")
    tops, twin_tops = ([max(result.scores) for result in results] for results in (present, absent))
    lowest = min(_require(without_dropped(tops), "answerable list has a passage left"))
    threshold = max(separation.threshold_at_90_recall(tops), lowest)
    figures = {
        "auroc": separation.auroc(tops, twin_tops),
        "false_accept_rate": fmean(top >= threshold for top in twin_tops),
        "threshold": max(present[tops.index(threshold)].reported),
    }
    for signal, sign in (("none", -1), ("any", 1)):
        sides = [
            [sign * r.signals[signal] for r in side if r.signals and signal in r.signals]
            for side in (present, absent)
        ]
        if all(len(side) == len(twins) for side in sides):
            figures[f"{signal}_auroc"] = separation.auroc(*sides)
    samples = {"auroc": _by_query(twins, separation.auroc_parts(tops, twin_tops))}
    return Reading(size=len(twins), figures=figures, samples=samples)


def calibration(bench: Bench) -> Reading:
    """Of the passages scored about 0.7, are about 70% relevant?"""
    claimed: list[float] = []
    right: list[bool] = []
    for name, ranking in bench.output.run.items():
        if bench.candidates.lists[name].answerable:
            relevant = bench.candidates.labels[name].relevant()
            claimed += ranking.probabilities or []
            right += [doc in relevant for doc in ranking.ids]
    if not all(0 <= value <= 1 for value in _require(claimed, "answerable list has probabilities")):
        raise RankgateError(
            "the scores claim to be probabilities, but some are outside 0 to 1", "Run `rankgate check`."
        )
    curve = separation.reliability(claimed, right)
    figures = {"ece": separation.calibration_error(curve)}
    return Reading(size=len(claimed), figures=figures, curves={"reliability": curve})


def confidence(bench: Bench) -> Reading:
    """A judge's stated confidence in its pick, against how often the pick was relevant."""
    stated, right = [], []
    for each, result in zip(bench.candidates.lists.values(), bench.output.results, strict=True):
        if result.signals and "confidence" in result.signals:
            pick = int(result.signals["pick"])
            stated.append(result.signals["confidence"])
            right.append(each.ids[pick] in each.query.labels.relevant() if pick >= 0 else not each.answerable)
    curve = separation.reliability(_require(stated, "answer came with a confidence"), right)
    figures = {"mean_confidence": fmean(stated), "pick_accuracy": fmean(right)}
    figures["confidence_ece"] = separation.calibration_error(curve)
    return Reading(size=len(stated), figures=figures, curves={"reliability": curve})


def negation(bench: Bench) -> Reading:
    """A pair is right only if each query scores its own passage strictly higher."""
    # Like the invariants' made-up passages, these borrow real fields, so that code that reads them works.
    like = max(bench.candidates.metadata.values(), key=len, default={})
    ids = list(islice(cycle(bench.candidates.passages), 2)) or ["1", "2"]
    requests = [
        ask._replace(docs=[Doc.of(text, doc, like) for text, doc in zip(ask.docs, ids, strict=True)])
        for ask in read_pairs(bench.negation_pairs)
    ]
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
    backward = bench.score([ask._replace(docs=ask.docs[::-1]) for ask in requests], "reversed", cached=False)
    changed = [_changes_top(a.scores, b.scores[::-1]) for a, b in zip(forward, backward, strict=True)]
    curves = {
        name: [
            [position, fmean(scores)]
            for position, column in enumerate(zip_longest(*(result.reported for result in results)), 1)
            if (scores := without_dropped([score for score in column if score is not None]))
        ]
        for name, results in (("score_by_position", forward), ("score_by_position_reversed", backward))
    }
    shifts = [fmean(_shifts(a.reported, b.reported[::-1])) for a, b in zip(forward, backward, strict=True)]
    samples = {
        "reversed_top_changes": _by_query(requests, changed),
        "reversed_score_change": _by_query(requests, shifts),
    }
    figures = {name: fmean(each.values()) for name, each in samples.items()}
    return Reading(size=len(requests), figures=figures, curves=curves, samples=samples)


def repeatability(bench: Bench) -> Reading:
    """The same calls, three times."""
    requests = bench.sample()
    first, *repeats = (bench.score(requests, part, cached=False) for part in ("first", "second", "third"))
    pairs = [pair for repeat in repeats for pair in zip(first, repeat, strict=True)]
    drifts = [max(_shifts(a.reported, b.reported)) for a, b in pairs]
    figures = {
        "mean_drift": fmean(drifts),
        "max_drift": max(drifts),
        "repeat_top_changes": fmean(_changes_top(a.scores, b.scores) for a, b in pairs),
    }
    return Reading(size=len(requests), figures=figures)


def ties(bench: Bench) -> Reading:
    """How much is left to the order of ties, and how far relevant passages stand from the others."""
    run, labels = bench.output.run, bench.candidates.labels
    rankings = _require(
        [ranking for ranking in run.values() if len(ranking.ids) > 1], "list has two candidates"
    )
    low, high = tie_ranges(run, labels, evaluate(run, labels, [NDCG_10])).get(NDCG_10, (0.0, 0.0))
    figures = {
        "tied_top_share": fmean(each.scores[0] == each.scores[1] for each in rankings),
        "ndcg_tie_range": high - low,
    }
    shown = {name: ranking.probabilities or ranking.scores for name, ranking in run.items()}
    if (
        min(every := [score for scores in shown.values() for score in scores]) >= 0
    ):  # A logit of 0 is no zero.
        figures["zero_score_share"] = fmean(score <= 1e-6 for score in every)
    gaps = []
    for name, scores in shown.items():
        relevant = labels[name].relevant()
        good, other = (
            [s for doc, s in zip(run[name].ids, scores, strict=True) if (doc in relevant) is side]
            for side in (True, False)
        )
        gaps += [fmean(good) - fmean(other)] if good and other else []
    if gaps and (spread := float(np.std(every))):
        figures |= {"gap": fmean(gaps), "standard_gap": fmean(gaps) / spread}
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
    if not (scorer := system.scorer):
        return probe == "ties"
    claims = {"calibration": scorer.traits.probabilities, "confidence": scorer.traits.confidence}
    return claims.get(probe, True)


def _require(items: list[T], what: str) -> list[T]:
    if not items:
        raise UnmeasurableError(f"the probe cannot be measured: no {what}", "Leave it out.")
    return items
