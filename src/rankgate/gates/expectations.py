"""Claims in suite.yaml about one system beside another."""

from __future__ import annotations

from collections.abc import Iterator

from rankgate.decisions.contest import Contest
from rankgate.gates.baselined import moved
from rankgate.gates.gate import Gate, GateTest
from rankgate.stats.comparison import EPSILON
from rankgate.stats.label_evidence import made_the_labels
from rankgate.stats.verdict import DEFAULT_MARGIN, Goal, Verdict
from rankgate.suite.plan import Subject
from rankgate.suite.record import Finding, fact
from rankgate.suite.settings import Expectation
from rankgate.suite.suite import Suite
from rankgate.words import slug


def judge(suite: Suite, expected: Expectation) -> Finding:
    """Holds on the means, or if it asks for that, only on an adopt."""
    scorer, over, metric = expected.scorer, expected.over, expected.metric
    contest = Contest.of(suite.runs, suite.plan.scope(expected), [metric], expected.basis)
    difference = contest.difference(scorer, over)
    holds, verdict, details = difference.delta >= expected.by - EPSILON, None, []
    if expected.adopt:
        goal = Goal.BETTER if expected.by > 0 else Goal.NO_WORSE
        (inference,) = contest.verdicts([scorer], over, abs(expected.by) or DEFAULT_MARGIN, goal)
        holds, verdict = inference.verdict is Verdict.ADOPT, inference.verdict
        details.append(fact("inference", inference=inference.model_dump(mode="json")))
    if holds and made_the_labels(contest.models(scorer), contest.judges):
        return Finding(faults=[fact("own labels", scorer=scorer, over=over)], advice=fact("other labels"))
    claim = {"scorer": scorer, "over": over, "by": expected.by, "metric": str(metric)}
    outcome = fact(
        "expectation", **claim, holds=holds, delta=difference.delta, verdict=verdict, judges=contest.judges
    )
    suite.log.facts.append(outcome)
    if holds:
        return Finding()
    means = fact(
        "expected means", **claim, ours=contest.mean(scorer, metric), theirs=contest.mean(over, metric)
    )
    for card in (card for name in (scorer, over) for card in contest.scorecards(name).values()):
        details += [fact(kind, **values) for kind, values in card.caveats() if kind == "missing queries"]
    source, worst = min(
        contest.comparisons(scorer, over).items(), key=lambda each: each[1].mean(metric).delta
    )
    worse, output = worst.worse(metric), suite.runs.output(Subject(scorer, source))
    return Finding(
        faults=[outcome, means],
        moved=moved(worst, metric, worse[:3], output, show_text=suite.show_text),
        worse=worse,
        better=len(worst.better(metric)),
        details=details,
        advice=fact("change expectation"),
    )


def _cases(suite: Suite) -> Iterator[GateTest]:
    for each in suite.settings.expectations or ():
        yield GateTest(f"{slug(each.scorer)}-over-{slug(each.over)}-{each.metric.key}", each)


GATE = Gate("rankgate_expected", "quality", "a claim about one scorer beside another", _cases, judge)
