"""The words for each fact that has a line in the summary. `pytest` is the command that runs the suite's gates.

A kind comes before the one that it derives from, where their words differ.
"""

from __future__ import annotations

from rankgate.record import attention, details, notes, results, updates
from rankgate.reports.prose.drift import drift_of
from rankgate.reports.prose.losses import in_short
from rankgate.reports.prose.moves import one_line
from rankgate.reports.prose.text import dollars, duration
from rankgate.words import count, queries, some

STALENESS: dict[attention.Staleness, str] = {
    "candidates": "it was measured on other candidates, or on labels that have changed or now match otherwise",
    "terms": "it was judged by another margin, goal or guardrails",
    "code": "the scorer's code or weights have changed since",
}
_HOUR = 3600
_DAY = 24 * _HOUR
_NEGLIGIBLE_LIFT = 0.005


def attention_line(fact: attention.Attention, pytest: str) -> str | None:
    match fact:
        case attention.DriftRecorded():
            return f"Drift was recorded for {drift_of(fact.subject, fact.base, fact.drift)}."
        case attention.UnlabelledRemoved():
            return f"{fact.subject}: {queries(len(fact.queries))} with no label went: {some(fact.queries)}."
        case attention.LabelsRemoved():
            return _labels_removed(fact)
        case attention.BaselineLowered():
            return (
                f"Lowered the {fact.part} baseline of {fact.subject}: {in_short(fact.losses)}. "
                f"Reason: {fact.reason}"
            )
        case attention.BaselineRetired():
            return f"Removed {fact.file}{aside(fact.lines)}, which no gate uses. Reason: {fact.reason}"
        case attention.Flipped():
            return _flipped(fact, pytest)
        case attention.FlippedWithoutAdopt():
            return f"Changed the default of profile {fact.profile} with no adopt: {_change(fact)}."
        case attention.DefaultChange():
            return f"Changed the default of profile {fact.profile}: {_change(fact)}."
        case attention.LimitsLowered():
            return f"Loosened the limits: {', '.join(fact.changes)}. Reason: {fact.reason}"
        case attention.SettingLoosened():
            return f"Loosened: {fact.change}."
        case attention.StoredLimitHolds():
            return (
                f"Not recorded: {fact.change}. A stored limit holds until an update with a reason loosens it."
            )
        case attention.NoLongerGated():
            return f"Loosened: the {fact.what} {fact.name} is no longer gated."
        case attention.NowRecorded():
            return f"Loosened: {fact.scorer} is now recorded, and no longer runs here."
        case attention.WiderAllowance():
            return (
                f"{fact.subject}: its noise is now {fact.now:g}, "
                "but its baseline's holds until a reason widens it."
            )
        case attention.DefaultIsStale():
            return (
                f"The decision behind profile {fact.profile}'s default is stale: {STALENESS[fact.why]}. "
                f"Measure it again: `{fact.command} --record`"
            )
        case attention.DecideAgain():
            return (
                f"The candidates changed after this was decided. Measure it again: `{fact.command} --record`"
            )
        case attention.NothingCompared():
            return f"Nothing was compared with {fact.base}: {fact.cause}."
        case attention.BaseCannotRun():
            return (
                f"{fact.subject} cannot run at {fact.base} ({fact.cause}), "
                "so only that commit's baselines hold."
            )
        case attention.NewScorer():
            return f"{fact.scorer} did not run at {fact.base}, so its latency was not compared."
        case attention.NewSubject():
            return f"{fact.subject} is new since {fact.base}, so it was not compared."
        case attention.DependenciesChanged():
            return (
                f"Dependencies may have changed ({some(fact.files)}), but whatever ran live, on either side, "
                "used those installed here. To compare them too: rankgate diff REF --base-python PYTHON."
            )
        case attention.IgnoredFilesShared():
            return (
                "Files that git ignores are the same for both sides, "
                f"and so not compared: {some(fact.files)}."
            )
    return None


def update_line(fact: updates.Update) -> str | None:
    match fact:
        case updates.NothingWritten():
            return "Nothing was written: an update is applied whole or not at all."
        case updates.ListsFrozen():
            return f"Froze the candidates of {queries(fact.queries)} for {fact.source}{aside(fact.changes)}."
        case updates.BaselineWritten():
            return _baseline_written(fact)
        case updates.LimitsWritten():
            return f"Recorded the limits in {fact.file}"
        case updates.RecordingWritten():
            return f"Recorded {fact.file}"
        case updates.DefaultAccepted():
            return f"Accepted {fact.name} as the default of profile {fact.profile}."
        case updates.UnusedFileRemoved():
            return f"Removed {fact.file}, which no gate uses."
    return None


def result_line(fact: results.Result) -> str | None:
    """The other results are shown in tables."""
    match fact:
        case results.ProbeResult():
            return f"{fact.subject}, {fact.reading.probe}: {fact.reading}."
        case results.ExpectationResult():
            return _expectation(fact)
        case results.WorstQuery():
            return f"{fact.subject}, {one_line(fact.moved)}"
        case results.LeftOut():
            return f"{count(fact.gates, 'gate')} left out by {fact.by}."
    return None


def note_line(fact: notes.Note, pytest: str) -> str | None:
    match fact:
        case notes.DriftWithinLimit():
            return _drift_within_limit(fact)
        case notes.DriftByDocuments():
            return f"Changed documents moved {drift_of(fact.subject, fact.base, fact.drift)}."
        case notes.ListsChanged():
            return (
                f"{fact.source}: the {fact.changed} changed{aside(fact.changes)}, so today's lists were used. "
                "An update freezes them."
            )
        case notes.BaselineElsewhere():
            return (
                f"{fact.subject} is held to {fact.file}, which was renamed or deleted. "
                "An update records it again."
            )
        case notes.LinesElsewhere():
            return (
                f"{fact.subject}: {queries(len(fact.queries))} moved here or lost a line, and each is held to "
                "its last result. An update records them again."
            )
        case notes.UnrecordedGain():
            return (
                f"{fact.subject}: baseline out of date, as {fact.metric} rose by {fact.gain:.4f}. "
                f"Keep the gain with `{pytest} --rankgate-update`."
            )
        case notes.SwapsForgiven():
            return _swaps_forgiven(fact)
        case notes.ContextReturned():
            return (
                f"{fact.name}: the answer is there for {fact.answered:.1%} of queries, and {fact.empty:.1%} get "
                f"nothing; {fact.characters:,.0f} characters a query."
            )
        case notes.Lift():
            return _lift(fact)
        case notes.AllScoresTied():
            return f"{fact.name} is broken: all of its scores are tied, so it only repeats the order given."
        case notes.QueriesMissing():
            return f"{fact.name} lacks {queries(len(fact.queries))} with labels, scored as 0: {some(fact.queries)}."
        case notes.LabelsUnmatched():
            return f"{fact.source}: labels of {queries(len(fact.queries))} match no passage: {some(fact.queries)}."
        case notes.InvariantWarning():
            return f"Warning for {fact.scorer}: {fact.what} {fact.cause}"
        case notes.ProbeDoesNotApply():
            return f"The {fact.probe} probe does not apply to {fact.scorer}."
        case notes.Replayed():
            return _replayed(fact)
        case notes.PackagesAbsent():
            return (
                f"{fact.scorer} depends on {some(fact.packages)}, not installed here, "
                "so its recording could not be checked against that."
            )
        case notes.RecordedNotTimed():
            return f"{fact.scorer} is recorded: latency and invariants not measured."
        case notes.ScoresReused():
            return f"{fact.subject}: {count(fact.scores, 'score')} from the cache, up to {_age(fact.seconds)} old."
        case notes.CostPer1000():
            return _cost(fact)
        case notes.MoneySpent():
            return f"{fact.subject}: this run spent ${fact.dollars:.4f}{aside([fact.part] if fact.part else [])}."
        case notes.InvariantsReused():
            return f"{fact.scorer} is unchanged since it passed the invariants; they were not run again."
        case notes.SameAsBase():
            return f"{fact.scorer} is the same as at {fact.base}, so it was not timed."
        case notes.NoBaseGiven():
            return "Latency was compared with no base: none was given (--rankgate-base REF)."
    return None


def detail_line(fact: details.Detail) -> str | None:
    match fact:
        case details.Coverage():
            return "\n".join(fact.lines)
        case details.FirstStageRecall():
            return f"{fact.source}: recall@{fact.depth} is {fact.recall:.4f}."
        case details.UnlabelledLeftOut():
            return f"{fact.name}: {queries(fact.queries)} without labels left out."
        case details.TieRanges():
            return _tie_ranges(fact)
        case details.CodePathsDiffer():
            return (
                f"{fact.scorer}: quality on the {fact.quality} code path, "
                f"latency and invariants on {fact.shipped}."
            )
        case details.LatencyResult():
            return _start_up(fact)
        case details.RecordedTiming():
            return (
                f"{fact.scorer} took {duration(fact.timing.median_ms)} a query when it was recorded, "
                f"on {fact.hardware}."
            )
        case details.DefaultInForce():
            return f"Profile {fact.profile}: the default is {fact.name}."
        case details.BuiltInCasesUsed():
            return "Too few labels to judge sense, so built-in English cases were used."
        case details.LatencyNotMeasured():
            return f"{fact.scorer}: latency not measured."
    return None


def aside(items: list[str]) -> str:
    """Return some of the items in brackets, after a space. With none, return nothing."""
    return f" ({some(items)})" if items else ""


def _change(fact: attention.DefaultChange) -> str:
    return f"{fact.before} -> {fact.now}{aside(fact.changes)}"


def _labels_removed(fact: attention.LabelsRemoved) -> str:
    parts = []
    if fact.removed:
        parts.append(f"{queries(len(fact.removed))} removed or reworded ({some(fact.removed)})")
    if fact.weakened:
        parts.append(f"labels of {queries(len(fact.weakened))} removed or weakened ({some(fact.weakened)})")
    return f"{fact.source}, since {fact.base}: {'; '.join(parts)}."


def _flipped(fact: attention.Flipped, pytest: str) -> str:
    why = f"overruled: {fact.overruled}" if fact.overruled else f"adopted{_on_model_labels(fact.judges)}"
    line = f"Changed the default of profile {fact.profile}: {_change(fact)}; {fact.date}, {why}."
    if fact.pending:
        line += f" It is pending until `{pytest} --rankgate-update -m flip`."
    return line


def _on_model_labels(judges: list[str]) -> str:
    return " on model labels" if judges else ""


def _baseline_written(fact: updates.BaselineWritten) -> str:
    changed = fact.changed if isinstance(fact.changed, str) else queries(fact.changed)
    if fact.is_new:
        means = "".join(f"{mean.metric} {mean.now:.4f} over " for mean in fact.means)
        return f"{fact.file}: new, {means}{changed}."
    moves = ""
    for metric, before, now in fact.means:
        if before is not None and abs(now - before) > 1e-9:
            moves += f"{metric} {before:.4f} -> {now:.4f}, "
    return f"{fact.file}: {moves}{changed} changed."


def _expectation(fact: results.ExpectationResult) -> str:
    if fact.by:
        claim = f"at least {fact.over} {fact.by:+g} {fact.metric}"
    else:
        claim = f"no worse than {fact.over} on {fact.metric}"
    outcome = "holds" if fact.holds else "FAILS"
    verdict = f", {fact.verdict}" if fact.verdict else ""
    return f"{fact.scorer} is {claim}: {outcome} ({fact.delta:+.4f}{verdict}){_on_model_labels(fact.judges)}."


def _drift_within_limit(fact: notes.DriftWithinLimit) -> str:
    if fact.drift.worst_loss or fact.drift.overlap < 1:
        return f"{drift_of(fact.subject, '', fact.drift)}."
    return f"{fact.subject}: no drift in {queries(fact.drift.queries)} with no label."


def _swaps_forgiven(fact: notes.SwapsForgiven) -> str:
    sizes = ", ".join(f"{metric} {size:+.4f}" for metric, size in fact.sizes) or "no figure"
    return (
        f"{fact.subject}: swaps within noise in {queries(fact.queries)} are not held against it; "
        f"they moved {sizes}."
    )


def _lift(fact: notes.Lift) -> str:
    if fact.low > 0:
        what = "lifts the first stage"
    elif fact.high < 0:
        what = "is WORSE than the first stage"
    elif fact.delta < -_NEGLIGIBLE_LIFT:
        what = "gives NO LIFT over the first stage, and may be worse"
    elif fact.delta < _NEGLIGIBLE_LIFT:
        what = "gives NO LIFT over the first stage"
    else:
        what = "gives no clear lift"
    interval = f"95% interval {fact.low:+.4f} to {fact.high:+.4f}"
    tally = f"{queries(fact.wins)} better, {fact.losses:,} worse"
    return f"{fact.name} {what}: {fact.delta:+.4f} {fact.metric} ({interval}); {tally}."


def _replayed(fact: notes.Replayed) -> str:
    made_with = f", made with {fact.made_with}" if fact.made_with else ""
    return f"{fact.subject} is replayed from recorded scores{made_with}."


def _age(seconds: float) -> str:
    if seconds > 1.5 * _DAY:
        return count(round(seconds / _DAY), "day")
    return count(max(1, round(seconds / _HOUR)), "hour")


def _cost(fact: notes.CostPer1000) -> str:
    if fact.dollars is None:
        return f"{fact.name}: cost unknown."
    return f"{fact.name} costs {dollars(fact.dollars)} for 1,000 queries."


def _tie_ranges(fact: details.TieRanges) -> str:
    ranges = ", ".join(f"{metric} {low:.4f} to {high:.4f}" for metric, low, high in fact.ranges)
    return f"{fact.name}: another order of tied scores could give {ranges}."


def _start_up(fact: details.LatencyResult) -> str:
    timing = fact.timing
    memory = f"; peak memory {timing.peak_memory_mb:,.0f} MB" if timing.peak_memory_mb else ""
    return f"{fact.scorer} loads in {timing.load_seconds:.1f} s; first call {duration(timing.first_call_ms)}{memory}."
