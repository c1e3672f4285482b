"""Claims in suite.yaml about one system beside another."""

from __future__ import annotations

from collections.abc import Iterator

from rankgate.decisions.contest import Contest
from rankgate.gates.common.gate import Gate, GateTest
from rankgate.gates.common.moved import moved
from rankgate.record.advice import ChangeExpectation, UseOtherLabels
from rankgate.record.clues import VerdictEvidence
from rankgate.record.fact import Fact
from rankgate.record.faults import ExpectedMeans, WinsOnOwnLabels
from rankgate.record.finding import Finding
from rankgate.record.notes import QueriesMissing
from rankgate.record.results import ExpectationResult
from rankgate.record.scorecard_facts import caveats
from rankgate.stats.comparison import EPSILON
from rankgate.stats.label_evidence import made_the_labels
from rankgate.stats.verdict import DEFAULT_MARGIN, Goal, Inference, Verdict
from rankgate.suite.settings import Expectation
from rankgate.suite.suite import Suite
from rankgate.words import slug

_MOST_SHOWN = 3


def judge(suite: Suite, expected: Expectation) -> Finding:
    """An expectation holds on the means or, if it asks for that, only on an adopt."""
    contest = Contest.of(suite.runs, suite.plan.scope(expected), [expected.metric], expected.basis)
    delta = contest.difference(expected.scorer, expected.over).delta
    inference = _verdict(contest, expected) if expected.adopt else None
    holds = inference.verdict is Verdict.ADOPT if inference else delta >= expected.by - EPSILON
    if holds and made_the_labels(contest.models(expected.scorer), contest.judges):
        fault = WinsOnOwnLabels(scorer=expected.scorer, over=expected.over)
        return Finding(faults=[fault], advice=UseOtherLabels())

    result = ExpectationResult(
        scorer=expected.scorer,
        over=expected.over,
        by=expected.by,
        metric=str(expected.metric),
        holds=holds,
        delta=delta,
        verdict=inference.verdict if inference else None,
        judges=contest.judges,
    )
    suite.log.note(result)
    if holds:
        return Finding()
    return _failure(contest, result, inference, show_text=suite.show_text)


def _verdict(contest: Contest, expected: Expectation) -> Inference:
    goal = Goal.BETTER if expected.by > 0 else Goal.NO_WORSE
    (inference,) = contest.verdicts(
        [expected.scorer], expected.over, abs(expected.by) or DEFAULT_MARGIN, goal
    )
    return inference


def _failure(
    contest: Contest, result: ExpectationResult, inference: Inference | None, *, show_text: bool
) -> Finding:
    metric = contest.metric
    means = ExpectedMeans(
        scorer=result.scorer,
        over=result.over,
        by=result.by,
        ours=contest.mean(result.scorer, metric),
        theirs=contest.mean(result.over, metric),
    )
    clues: list[Fact] = [VerdictEvidence(inference=inference)] if inference else []
    for name in (result.scorer, result.over):
        for card in contest.scorecards(name).values():
            clues += [caveat for caveat in caveats(card) if isinstance(caveat, QueriesMissing)]

    # The queries shown are those of the dataset on which it does worst.
    comparisons = contest.comparisons(result.scorer, result.over)
    source = min(comparisons, key=lambda source: comparisons[source].mean(metric).delta)
    comparison = comparisons[source]
    worse = comparison.worse(metric)
    output = contest.outputs(result.scorer)[source]
    return Finding(
        faults=[result, means],
        moved=moved(comparison, metric, worse[:_MOST_SHOWN], output, show_text=show_text),
        worse=worse,
        better=len(comparison.better(metric)),
        details=clues,
        advice=ChangeExpectation(),
    )


def _tests(suite: Suite) -> Iterator[GateTest]:
    for claim in suite.settings.expectations or ():
        yield GateTest(f"{slug(claim.scorer)}-over-{slug(claim.over)}-{claim.metric.key}", claim)


GATE = Gate("rankgate_expected", "quality", "a claim about one scorer beside another", _tests, judge)
