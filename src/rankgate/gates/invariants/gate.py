"""The invariants as gates, with the suite's own labels as the cases for sense."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rankgate.errors import RankgateError
from rankgate.files import digest, write_text
from rankgate.gates.common.gate import Gate, GateTest, live_scorers
from rankgate.gates.invariants.cases import SenseCases
from rankgate.gates.invariants.names import FIRST_CHECKS, NEEDS, checks_for
from rankgate.record.advice import RunCheck
from rankgate.record.details import BuiltInCasesUsed
from rankgate.record.faults import InvariantFailed
from rankgate.record.finding import Finding
from rankgate.record.invariants import CheckOutcome, Fault
from rankgate.record.notes import InvariantsReused, InvariantWarning
from rankgate.suite.suite import Suite
from rankgate.systems.cache.keys import cache_key
from rankgate.systems.live import OUTPUT_FILTERS, LiveSystem
from rankgate.words import slug

if TYPE_CHECKING:
    from rankgate.gates.invariants.checks import Checker


def suite_cases(suite: Suite, seed: int = 0) -> SenseCases:
    datasets = {source.dataset: source for source in reversed(suite.plan.sources)}
    return suite.once(
        (SenseCases, seed),
        lambda: SenseCases.of([suite.lists.of(source) for source in datasets.values()], seed),
    )


def suite_queries(suite: Suite, scorer: LiveSystem) -> list[str]:
    """What a pipeline is asked: the queries that it is gated on, or else any of the suite's."""
    if scorer.takes_candidates:
        return []
    own = [subject.source for subject in suite.plan.subjects if subject.scorer == scorer.name]
    sources = own or suite.plan.sources
    return [listed.query.text for source in sources for listed in suite.lists.of(source).lists.values()]


def judge(suite: Suite, test: tuple[str, str]) -> Finding:
    name, check = test
    outcome = _outcome(suite, name, check)
    if check == "prefers-answers" and not suite_cases(suite).own:
        suite.log.note(BuiltInCasesUsed())
    if not outcome.failed:
        if outcome.fault:
            suite.log.note(InvariantWarning(scorer=name, what=outcome.fault.what, cause=outcome.fault.cause))
        return Finding()

    if outcome.fault:
        outcome = outcome._replace(fault=outcome.fault.for_showing(show_text=suite.show_text))
    root_cause = outcome.blocked_by or check
    return Finding(
        faults=[InvariantFailed(scorer=name, check=check, outcome=outcome)],
        topic=f"{name} {root_cause}",
        advice=RunCheck(scorer=name),
        # One that crashes on plain input cannot run at all, which stops an update as it does in any gate.
        refused=suite.options.update and root_cause in FIRST_CHECKS,
    )


def _outcome(suite: Suite, name: str, check: str) -> CheckOutcome:
    """Return an earlier pass that still stands, or else run the check."""
    scorer = suite.runs.live(name)
    assert scorer
    folder = suite.once(("checked", name), partial(_where_passes_are_kept, suite, scorer))
    if folder and (passed := _passed_before(folder / check)):
        suite.log.note(InvariantsReused(scorer=name))
        return passed
    outcome = suite.once(("checker", name), partial(_checker, suite, scorer)).outcome(check)
    if folder and not outcome.failed:
        warning = [outcome.fault.what, outcome.fault.cause] if outcome.fault else []
        write_text(folder / check, json.dumps(warning))
    return outcome


def _checker(suite: Suite, scorer: LiveSystem) -> Checker:
    from rankgate.gates.invariants.checks import Checker  # It imports hypothesis, which takes a while.

    return Checker(scorer, partial(suite_cases, suite), suite.progress, queries=suite_queries(suite, scorer))


def _where_passes_are_kept(suite: Suite, scorer: LiveSystem) -> Path | None:
    """A pass is reused only where all that could change it is known, and is the same."""
    dependencies = scorer.dependencies()
    if not (dependencies and dependencies.complete):
        return None
    code = [suite.cache.file_hash(path) for path in sorted(Path(__file__).parent.glob("*.py"))]
    key = [
        cache_key(scorer, dependencies, suite.cache),
        scorer.settings.model_dump(include={"noise", *OUTPUT_FILTERS}),
        list(map(asdict, suite_cases(suite).trials)),
        code,
    ]
    return suite.cache.folder("scores") / "checked" / digest(key)


def _passed_before(path: Path) -> CheckOutcome | None:
    with suppress(OSError, ValueError):
        warning = json.loads(path.read_bytes())
        return CheckOutcome(Fault(warning[0], warning[1], warning=True) if warning else None)
    return None


def _tests(suite: Suite) -> Iterator[GateTest]:
    for name in live_scorers(suite):
        checks = list(NEEDS)
        with suppress(RankgateError):  # One whose file cannot be read keeps its gates, which then say why.
            checks = checks_for(scorer) if (scorer := suite.runs.live(name)) else checks
        yield from (GateTest(f"{slug(name)}-{check}", (name, check)) for check in checks)


GATE = Gate(
    "rankgate_invariant",
    "invariants",
    "a check that needs no baseline: is the scorer working at all",
    _tests,
    judge,
)
