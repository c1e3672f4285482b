"""A recorded scorer's times, and its ratios to the scorers that it was timed in turns with.

They let a decision judge its speed on a machine where it cannot run.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from rankgate.decisions import defaults
from rankgate.decisions.decision import Named
from rankgate.decisions.guardrails import FASTER
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.stats.latency import Ratio, Timing
from rankgate.stats.verdict import Goal
from rankgate.stored import Record
from rankgate.suite.plan import Subject
from rankgate.suite.suite import Suite
from rankgate.suite.timing import Stopwatch, Workload, hardware, in_turns, stopwatch, workload_of

_PART = "timings"


class Rival(Named):
    files: str | None
    timing: Timing
    ratio: Ratio
    """The recorded scorer's time over this one's."""


class Timed(Record):
    hardware: str
    workload: str
    """A hash of the queries and passages that were timed."""
    timing: Timing
    rivals: list[Rival]


def record(suite: Suite, name: str, watch: Stopwatch, workload: Workload) -> None:
    """They have a file of their own, since the scores may be recorded by another process or on another day."""
    profiles, rivals = suite.settings.profiles.values(), []
    limits = [limit for each in profiles if (limit := each.guardrails.max_latency_ratio)]
    limits += [FASTER] if any(each.goal is Goal.NO_WORSE for each in profiles) else []
    for spec in _rivals(suite, name):
        if scorer := suite.runs.live(spec):
            with stopwatch(suite, scorer, workload) as other:
                ratio = in_turns(watch, other, limits, suite.settings.latency.max_rounds)
                known, files = defaults.named(suite, spec), defaults.files_hash(suite, spec)
                rivals.append(Rival(**dict(known), files=files, timing=other.timing(), ratio=ratio))
    timing, subject, ours = watch.timing(), _subject(suite, name), suite.runs.live(name)
    assert ours
    timed = Timed(hardware=hardware(timing.device), workload=_hash(workload), timing=timing, rivals=rivals)
    text = suite.scoring.recording(subject, ours, _PART).record_timings(timed.model_dump(mode="json"))
    suite.scoring.save(subject, text, _PART)


def stored(suite: Suite, name: str) -> Timed | None:
    """None if the scorer or the lists have changed since."""
    system = suite.runs.system(name)
    if not (system.live and system.settings.recorded):
        return None
    timings = suite.scoring.recording(_subject(suite, name), system.live, _PART).timings
    with suppress(ValueError, RankgateError):
        if timings and (timed := Timed.model_validate(timings)).workload == _hash(workload_of(suite, name)):
            return timed
    return None


def together(suite: Suite, name: str, other: str) -> tuple[dict[str, Timing], Ratio, str] | None:
    """Both timings, `name`'s time over `other`'s, and the hardware, if either's recording has the two in turns."""
    for ours, theirs in ((name, other), (other, name)):
        if timed := stored(suite, ours):
            known, files = defaults.named(suite, theirs), defaults.files_hash(suite, theirs)
            for rival in timed.rivals:
                if rival.is_same(known) and (not files or not rival.files or files == rival.files):
                    ratio = rival.ratio if ours == name else rival.ratio.inverse()
                    return {ours: timed.timing, theirs: rival.timing}, ratio, timed.hardware
    return None


def _rivals(suite: Suite, name: str) -> Iterator[str]:
    """The profiles' defaults and, unless it is one itself, the recorded scorers that are listed before it."""
    found = [defaults.incumbent(suite, profile) for profile in suite.settings.profiles]
    if name not in found:
        earlier = suite.settings.scorers[: suite.settings.scorers.index(name)]
        found += [spec for spec in earlier if suite.runs.system(spec).settings.recorded]
    return (spec for spec in dict.fromkeys(found) if spec != name)


def _subject(suite: Suite, name: str) -> Subject:
    return Subject(name, next(iter(suite.plan.sources)))


def _hash(workload: Workload) -> str:
    return digest([[each.request.query, *each.request.docs] for each in workload.samples])
