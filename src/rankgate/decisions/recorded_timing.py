"""A recorded scorer's times, and its ratios to the scorers that it was timed in turns with.

They let a decision judge its speed on a machine where it cannot run.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from rankgate.decisions import defaults
from rankgate.decisions.decision import Named
from rankgate.decisions.guardrails import FASTER
from rankgate.errors import RankgateError
from rankgate.files import digest
from rankgate.stats.latency import Ratio, Timing
from rankgate.stats.verdict import Goal
from rankgate.stored import Record
from rankgate.suite.plan import Plan, Subject
from rankgate.suite.settings import Profile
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
    """Time a scorer in turns with its rivals, and save the times.

    They have a file of their own, since the scores may be recorded by another process or on another day.
    """
    limits = _ratio_limits(list(suite.settings.profiles.values()))
    rivals = []
    for spec in _rivals(suite, name):
        scorer = suite.runs.live(spec)
        if not scorer:
            continue
        with stopwatch(suite, scorer, workload) as rival_watch:
            ratio = in_turns(watch, rival_watch, limits, suite.settings.latency.max_rounds)
            named = defaults.named(suite, spec)
            files = defaults.files_hash(suite, spec)
            rivals.append(Rival(**dict(named), files=files, timing=rival_watch.timing(), ratio=ratio))

    timing = watch.timing()
    subject = _subject(suite.plan, name)
    ours = suite.runs.live(name)
    assert ours
    timed = Timed(hardware=hardware(timing.device), workload=_hash(workload), timing=timing, rivals=rivals)
    text = suite.scoring.recording(subject, ours, _PART).record_timings(timed.model_dump(mode="json"))
    suite.scoring.save(subject, text, _PART)


def _ratio_limits(profiles: Sequence[Profile]) -> list[float]:
    """Return every latency ratio that some profile's verdict depends on."""
    limits = []
    for profile in profiles:
        if profile.guardrails.max_latency_ratio:
            limits.append(profile.guardrails.max_latency_ratio)
    if any(profile.goal is Goal.NO_WORSE for profile in profiles):
        limits.append(FASTER)
    return limits


def stored(suite: Suite, name: str) -> Timed | None:
    """Return a scorer's recorded times, or None if the scorer or the lists have changed since."""
    system = suite.runs.system(name)
    if not (system.live and system.settings.recorded):
        return None
    timings = suite.scoring.recording(_subject(suite.plan, name), system.live, _PART).timings
    if not timings:
        return None
    with suppress(ValueError, RankgateError):
        timed = Timed.model_validate(timings)
        if timed.workload == _hash(workload_of(suite, name)):
            return timed
    return None


def together(suite: Suite, name: str, other: str) -> tuple[dict[str, Timing], Ratio, str] | None:
    """Return both timings, `name`'s time over `other`'s, and the hardware, if a recording has the two in turns."""
    for ours, theirs in ((name, other), (other, name)):
        timed = stored(suite, ours)
        if not timed:
            continue
        named = defaults.named(suite, theirs)
        files = defaults.files_hash(suite, theirs)
        for rival in timed.rivals:
            files_differ = files and rival.files and files != rival.files
            if rival.is_same(named) and not files_differ:
                ratio = rival.ratio if ours == name else rival.ratio.inverse()
                return {ours: timed.timing, theirs: rival.timing}, ratio, timed.hardware
    return None


def _rivals(suite: Suite, name: str) -> list[str]:
    """Return the profiles' defaults and, unless it is one itself, the recorded scorers that are listed before it."""
    found = [defaults.incumbent(suite, profile) for profile in suite.settings.profiles]
    if name not in found:
        earlier = suite.settings.scorers[: suite.settings.scorers.index(name)]
        found += [spec for spec in earlier if suite.runs.system(spec).settings.recorded]
    return [spec for spec in dict.fromkeys(found) if spec != name]


def _subject(plan: Plan, name: str) -> Subject:
    """Return the subject that the times are saved under: the scorer on the suite's first dataset."""
    return Subject(name, next(iter(plan.sources)))


def _hash(workload: Workload) -> str:
    return digest([[sample.request.query, *sample.request.docs] for sample in workload.samples])
