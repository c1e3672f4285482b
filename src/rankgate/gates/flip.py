"""The flip gate: a profile's default changes only on a recorded decision about exactly that change."""

from __future__ import annotations

from rankgate.decisions import defaults
from rankgate.decisions.decision import Decision
from rankgate.decisions.files import accept, read_defaults
from rankgate.errors import RankgateError
from rankgate.gates.gate import Gate, GateTest
from rankgate.layout import pytest_command, rankgate_command
from rankgate.suite.record import Fact, Finding, fact
from rankgate.suite.suite import Suite
from rankgate.words import differences


def judge(suite: Suite, profile: str) -> Finding:
    now, before, log = defaults.configured(suite, profile), defaults.accepted(suite, profile), suite.log
    if before is None and not suite.options.update:
        command = pytest_command(suite.root, "--rankgate-update", "-m", "flip")
        raise RankgateError(
            f"no baseline for the default of profile {profile}", f"The first needs no decision: {command}"
        )
    decisions = defaults.decisions_on(suite, profile)
    if before is None or before.is_same(now):
        basis = [each for each in decisions if each.permits_flip and each.challenger.is_same(now)]
        if basis and (stale := _stale(suite, basis[-1])):
            log.note("default is stale", profile=profile, why=stale, command=basis[-1].command)
        log.note("default", profile=profile, name=now.name)
    else:
        changes = differences(before.identity, now.identity)
        change = {"profile": profile, "before": before.name, "now": now.name, "changes": changes}
        about = [each for each in decisions if each.is_about(before, now)]
        if obstacle := _obstacle(suite, about, now.name):
            log.note("flipped with no adopt", **change)
            advice = fact(
                "decide", command=rankgate_command(suite.root, "decide", now.name, "--profile", profile)
            )
            return Finding(
                faults=[fact("flip", **change), obstacle], advice=advice, refused=suite.options.update
            )
        decision = about[-1]
        log.note(
            "flipped",
            **change,
            date=decision.time[:10],
            overruled=decision.overruled,
            judges=decision.quality.judges,
            pending=not suite.options.update,
        )
    gated = (defaults.named(suite, spec) for spec in suite.settings.scorers)
    if not suite.runs.system(now.name).is_free and not any(now.is_same(scorer) for scorer in gated):
        cause = f"{now.name} is the default of profile {profile}, but no gate watches it"
        raise suite.plan.document.error(["scorers"], cause, "Add it under `scorers`, and update.")
    if suite.options.update and (stored := read_defaults(suite.store.disk)).get(profile) != now:
        log.edits.append(accept(stored, now, before.profile if before else profile))
        log.note("updated default", profile=profile, name=now.name)
    return Finding()


def _obstacle(suite: Suite, decisions: list[Decision], challenger: str) -> Fact | None:
    if not decisions:
        return fact("no decision")
    stale = _stale(suite, decisions[-1])
    measured, present = decisions[-1].challenger.weights, defaults.files_hash(suite, challenger)
    if stale or (measured and present and measured != present):
        return fact("stale decision", why=stale or "code")
    return None if decisions[-1].permits_flip else fact("decided against", verdict=decisions[-1].verdict)


def _stale(suite: Suite, decision: Decision) -> str:
    """What has changed under the evidence, if anything."""
    profile = suite.settings.profiles[decision.profile]
    hashes = sorted(suite.lists.of(source).hash for source in suite.plan.scope(profile))
    if hashes != sorted(each.hash for each in decision.grounds.values()):
        return "candidates"
    unlabelled = {
        each.hash for source in suite.plan.scope(profile) if (each := suite.lists.unlabelled(source))
    }
    if any(each.unlabelled and each.unlabelled not in unlabelled for each in decision.grounds.values()):
        return "candidates"
    return "terms" if profile.terms() != decision.terms else ""


GATE = Gate(
    "rankgate_default",
    "flip",
    "a profile's default changes only on a recorded decision",
    lambda suite: (GateTest(name, name) for name in suite.settings.profiles),
    judge,
    stores="defaults",
)
