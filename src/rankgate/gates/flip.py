"""The flip gate: a profile's default changes only on a recorded decision about exactly that change."""

from __future__ import annotations

from rankgate.decisions import defaults
from rankgate.decisions.decision import Decision
from rankgate.decisions.files import Default, accept, read_defaults
from rankgate.errors import RankgateError
from rankgate.gates.common.gate import Gate, GateTest
from rankgate.layout import pytest_command, rankgate_command
from rankgate.record.advice import Decide
from rankgate.record.attention import DefaultIsStale, Flipped, FlippedWithoutAdopt, Staleness
from rankgate.record.details import DefaultInForce
from rankgate.record.fact import Fact
from rankgate.record.faults import DecidedAgainst, DefaultFlipped, NoDecision, StaleDecision
from rankgate.record.finding import Finding
from rankgate.record.updates import DefaultAccepted
from rankgate.suite.lists import Lists
from rankgate.suite.suite import Suite
from rankgate.words import differences


def judge(suite: Suite, profile: str) -> Finding:
    now = defaults.configured(suite, profile)
    before = defaults.accepted(suite, profile)
    if before is None and not suite.options.update:
        command = pytest_command(suite.root, "--rankgate-update", "-m", "flip")
        raise RankgateError(
            f"no baseline for the default of profile {profile}", f"The first needs no decision: {command}"
        )

    decisions = defaults.decisions_on(suite, profile)
    if before is None or before.is_same(now):
        suite.log.note(*_standing_default(now, decisions, suite.lists))
    else:
        finding = _judge_flip(suite, before, now, decisions)
        if not finding.holds:
            return finding

    _require_gated(suite, now)
    if suite.options.update:
        stored = read_defaults(suite.disk)
        if stored.get(profile) != now:
            suite.log.edits.append(accept(stored, now, before.profile if before else profile))
            suite.log.note(DefaultAccepted(profile=profile, name=now.name))
    return Finding()


def _standing_default(default: Default, decisions: list[Decision], lists: Lists) -> list[Fact]:
    """Return what to log of a default that has not changed. Stale evidence is then only a warning."""
    facts: list[Fact] = [DefaultInForce(profile=default.profile, name=default.name)]
    in_favour = [
        decision for decision in decisions if decision.permits_flip and decision.challenger.is_same(default)
    ]
    if in_favour and (why := _staleness(in_favour[-1], lists)):
        facts.append(DefaultIsStale(profile=default.profile, why=why, command=in_favour[-1].command))
    return facts


def _judge_flip(suite: Suite, before: Default, now: Default, decisions: list[Decision]) -> Finding:
    profile = now.profile
    changes = differences(before.identity, now.identity)
    about_this = [decision for decision in decisions if decision.is_about(before, now)]
    obstacle: Fact | None = NoDecision()
    if about_this:
        obstacle = _obstacle(about_this[-1], suite.lists, defaults.files_hash(suite, now.name))
    if obstacle:
        suite.log.note(
            FlippedWithoutAdopt(profile=profile, before=before.name, now=now.name, changes=changes)
        )
        return Finding(
            faults=[
                DefaultFlipped(profile=profile, before=before.name, now=now.name, changes=changes),
                obstacle,
            ],
            advice=Decide(command=rankgate_command(suite.root, "decide", now.name, "--profile", profile)),
            refused=suite.options.update,
        )

    decision = about_this[-1]
    suite.log.note(
        Flipped(
            profile=profile,
            before=before.name,
            now=now.name,
            changes=changes,
            date=decision.time[:10],
            overruled=decision.overruled,
            judges=decision.quality.judges,
            pending=not suite.options.update,
        )
    )
    return Finding()


def _obstacle(decision: Decision, lists: Lists, weights: str | None) -> Fact | None:
    """Return why the decision does not allow the flip. `weights` are the challenger's today, if they are here."""
    if why := _staleness(decision, lists):
        return StaleDecision(why=why)
    measured = decision.challenger.weights
    if measured and weights and measured != weights:
        return StaleDecision(why="code")
    return None if decision.permits_flip else DecidedAgainst(verdict=decision.verdict)


def _staleness(decision: Decision, lists: Lists) -> Staleness | None:
    """Return what has changed under the decision's evidence, if anything."""
    profile = lists.plan.settings.profiles[decision.profile]
    sources = lists.plan.scope(profile)
    grounds = decision.grounds.values()
    if sorted(lists.of(source).hash for source in sources) != sorted(ground.hash for ground in grounds):
        return "candidates"
    unlabelled = [lists.unlabelled(source) for source in sources]
    hashes = {candidates.hash for candidates in unlabelled if candidates}
    if any(ground.unlabelled and ground.unlabelled not in hashes for ground in grounds):
        return "candidates"
    return "terms" if profile.terms() != decision.terms else None


def _require_gated(suite: Suite, default: Default) -> None:
    if suite.runs.system(default.name).is_free:
        return
    if not any(default.is_same(defaults.named(suite, spec)) for spec in suite.settings.scorers):
        cause = f"{default.name} is the default of profile {default.profile}, but no gate watches it"
        raise suite.plan.document.error(["scorers"], cause, "Add it under `scorers`, and update.")


def _tests(suite: Suite) -> list[GateTest]:
    return [GateTest(name, name) for name in suite.settings.profiles]


GATE = Gate(
    "rankgate_default",
    "flip",
    "a profile's default changes only on a recorded decision",
    _tests,
    judge,
    stores="defaults",
)
