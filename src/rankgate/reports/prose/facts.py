"""The words for each kind of fact, and the section of the summary that it belongs in."""

from __future__ import annotations

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from string import Formatter
from types import SimpleNamespace
from typing import Any

from rankgate.layout import pytest_command, rankgate_command
from rankgate.reports.prose import drift
from rankgate.reports.prose.losses import in_short
from rankgate.reports.prose.moves import one_line
from rankgate.reports.prose.text import dollars, duration
from rankgate.reports.prose.verdicts import evidence
from rankgate.stats.figures import Loss
from rankgate.stats.latency import Ratio
from rankgate.stats.readings import Reading
from rankgate.stats.verdict import Inference
from rankgate.suite.record import Fact, Moved
from rankgate.systems.packages import MOST_PACKAGES
from rankgate.words import count, queries, some


class Section(StrEnum):
    """In the order shown: what a reviewer must not miss comes first."""

    ATTENTION = "Needs a reviewer's attention"
    UPDATED = "Updated"
    QUALITY = "Quality"
    LATENCY = "Latency"
    PROBES = "Probes"
    VERDICTS = "Verdicts"
    WORST = "Worst queries"
    NOTES = "Notes"
    DETAILS = "Details"
    LEFT_OUT = "Not run"


_STALE = {
    "candidates": "it was measured on other candidates, or on labels that have changed or now match otherwise",
    "terms": "it was judged by another margin, goal or guardrails",
    "code": "the scorer's code or weights have changed since",
}
_FILTERS: dict[str, Callable[[Any], str]] = {
    "some": some,
    "all": ", ".join,
    "queries": lambda value: queries(value if isinstance(value, int) else len(value)),
    "losses": lambda losses: in_short([Loss.model_validate(each) for each in losses]),
    "ratio": lambda value: str(Ratio.model_validate(value)),
    "ms": duration,
    "stale": _STALE.__getitem__,
    "aside": lambda items: f" ({some(items)})" if items else "",
}


class _Template(Formatter):
    """`str.format`, where a format may also name one of the filters."""

    def format_field(self, value: Any, format_spec: str) -> str:
        return _FILTERS[format_spec](value) if format_spec in _FILTERS else format(value, format_spec)


def _lift(v: Any) -> str:
    if v.low > 0:
        what = "lifts the first stage"
    elif v.high < 0:
        what = "is WORSE than the first stage"
    elif v.delta < -0.005:
        what = "gives NO LIFT over the first stage, and may be worse"
    else:
        what = "gives NO LIFT over the first stage" if v.delta < 0.005 else "gives no clear lift"
    interval = f"95% interval {v.low:+.4f} to {v.high:+.4f}"
    return f"{v.name} {what}: {v.delta:+.4f} {v.metric} ({interval}); {queries(v.wins)} better, {v.losses:,} worse."


def _updated(v: Any) -> str:
    what = v.changed if isinstance(v.changed, str) else queries(v.changed)
    if v.new:
        return f"{v.file}: new, {''.join(f'{name} {now:.4f} over ' for name, _, now in v.means)}{what}."
    moved = [f"{name} {before:.4f} -> {now:.4f}" for name, before, now in v.means if abs(now - before) > 1e-9]
    return f"{v.file}: {''.join(each + ', ' for each in moved)}{what} changed."


def _expectation(v: Any) -> str:
    claim = f"at least {v.over} {v.by:+g} {v.metric}" if v.by else f"no worse than {v.over} on {v.metric}"
    verdict = f", {v.verdict}" if v.verdict else ""
    return f"{v.scorer} is {claim}: {'holds' if v.holds else 'FAILS'} ({v.delta:+.4f}{verdict}){_on_model_labels(v)}."


def _on_model_labels(v: Any) -> str:
    return " on model labels" if getattr(v, "judges", None) else ""


def _flipped(v: Any) -> str:
    why = f"overruled: {v.overruled}" if v.overruled else "adopted" + _on_model_labels(v)
    pending = f" It is pending until `{v.pytest} --rankgate-update -m flip`." if v.pending else ""
    change = f"{v.before} -> {v.now} ({some(v.changes)})"
    return f"Changed the default of profile {v.profile}: {change}; {v.date}, {why}.{pending}"


def _labels_removed(v: Any) -> str:
    parts = [f"{queries(len(v.removed))} removed or reworded ({some(v.removed)})"] if v.removed else []
    parts += (
        [f"labels of {queries(len(v.weakened))} removed or weakened ({some(v.weakened)})"]
        if v.weakened
        else []
    )
    return f"{v.source}, since {v.base}: {'; '.join(parts)}."


def _forgiven(v: Any) -> str:
    sizes = ", ".join(f"{name} {size:+.4f}" for name, size in v.sizes) or "no figure"
    return f"{v.subject}: swaps within noise in {queries(v.queries)} are not held against it; they moved {sizes}."


def _latency(v: Any) -> str:
    memory = f"; peak memory {v.timing['peak_memory_mb']:,.0f} MB" if v.timing["peak_memory_mb"] else ""
    first = duration(v.timing["first_call_ms"])
    return f"{v.scorer} loads in {v.timing['load_seconds']:.1f} s; first call {first}{memory}."


def _age(seconds: float) -> str:
    return (
        count(round(seconds / 86400), "day")
        if seconds > 129_600
        else count(max(1, round(seconds / 3600)), "hour")
    )


def _base(v: Any) -> str:
    return f" --rankgate-base {v.base}" if getattr(v, "base", None) else ""


_WHY = "--rankgate-update --rankgate-reason 'why it is acceptable'"
_LOWERED = "Lowered the {part} baseline of {subject}: {losses:losses}. Reason: {reason}"
_LIMITS_LOWERED = "Loosened the limits: {changes:all}. Reason: {reason}"
_CHANGE = "{before} -> {now}{changes:aside}"
WORDS: dict[Section | None, dict[str, str | Callable[[Any], str]]] = {
    Section.ATTENTION: {
        **drift.ATTENTION,
        "labels removed": _labels_removed,
        "lowered": _LOWERED,
        "updated lower": _LOWERED,
        "updated unguarded": "Removed {file}{lines:aside}, which no gate uses. Reason: {reason}",
        "default changed": "Changed the default of profile {profile}: " + _CHANGE + ".",
        "flipped": _flipped,
        "flipped with no adopt": "Changed the default of profile {profile} with no adopt: " + _CHANGE + ".",
        "limits lowered": _LIMITS_LOWERED,
        "updated limits lower": _LIMITS_LOWERED,
        "loosened": "Loosened: {change}.",
        "limit holds": "Not recorded: {change}. A stored limit holds until an update with a reason loosens it.",
        "no longer gated": "Loosened: the {what} {name} is no longer gated.",
        "now recorded": "Loosened: {scorer} is now recorded, and no longer runs here.",
        "wider allowance": "{subject}: its noise is now {now:g}, but its baseline's holds until a reason widens it.",
        "default is stale": "The decision behind profile {profile}'s default is stale: {why:stale}. "
        "Measure it again: `{command} --record`",
        "decide again": "The candidates changed after this was decided. Measure it again: `{command} --record`",
        "nothing compared": "Nothing was compared with {base}: {cause}.",
        "base cannot run": "{subject} cannot run at {base} ({cause}), so only that commit's baselines hold.",
        "new scorer": "{scorer} did not run at {base}, so its latency was not compared.",
        "new subject": "{subject} is new since {base}, so it was not compared.",
        "dependencies changed": "Dependencies may have changed ({files:some}), but whatever ran live, on "
        "either side, used those installed here. To compare them too: rankgate diff REF --base-python PYTHON.",
        "ignored files": "Files that git ignores are the same for both sides, and so not compared: {files:some}.",
    },
    Section.UPDATED: {
        "nothing updated": "Nothing was written: an update is applied whole or not at all.",
        "updated lists": "Froze the candidates of {queries:queries} for {source}{changes:aside}.",
        "updated baseline": _updated,
        "updated limits": "Recorded the limits in {file}",
        "updated recording": "Recorded {file}",
        "updated default": "Accepted {name} as the default of profile {profile}.",
        "updated unused": "Removed {file}, which no gate uses.",
    },
    Section.PROBES: {
        "probe": lambda v: f"{v.subject}, {v.reading['probe']}: {Reading.model_validate(v.reading)}.",
    },
    Section.VERDICTS: {"expectation": _expectation},
    Section.WORST: {"worst": lambda v: f"{v.subject}, {one_line(Moved.model_validate(v.moved))}"},
    Section.NOTES: {
        **drift.NOTES,
        "lists changed": "{source}: the {changed} changed{changes:aside}, so today's lists were used. An update "
        "freezes them.",
        "baseline elsewhere": "{subject} is held to {file}, which was renamed or deleted. An update records it again.",
        "lines elsewhere": "{subject}: {queries:queries} moved here or lost a line, and each is held to its last "
        "result. An update records them again.",
        "gain": "{subject}: baseline out of date, as {metric} rose by {gain:.4f}. Keep the gain with "
        "`{pytest} --rankgate-update`.",
        "forgiven": _forgiven,
        "context": "{name}: the answer is there for {answered:.1%} of queries, and {empty:.1%} get nothing; "
        "{characters:,.0f} characters a query.",
        "no lift": _lift,
        "all tied": "{name} is broken: all of its scores are tied, so it only repeats the order given.",
        "missing queries": "{name} lacks {queries:queries} with labels, scored as 0: {queries:some}.",
        "unmatched labels": "{source}: labels of {queries:queries} match no passage: {queries:some}.",
        "invariant warning": "Warning for {scorer}: {what} {cause}",
        "probe does not apply": "The {probe} probe does not apply to {scorer}.",
        "replayed": lambda v: (
            f"{v.subject} is replayed from recorded scores{v.made_with and ', made with '}{v.made_with}."
        ),
        "packages absent": "{scorer} depends on {packages:some}, not installed here, so its recording could not be "
        "checked against that.",
        "recorded": "{scorer} is recorded: latency and invariants not measured.",
        "reused": lambda v: (
            f"{v.subject}: {count(v.scores, 'score')} from the cache, up to {_age(v.seconds)} old."
        ),
        "cost": lambda v: (
            f"{v.name}: cost unknown."
            if v.cost is None
            else f"{v.name} costs {dollars(v.cost)} for 1,000 queries."
        ),
        "spent": "{subject}: this run spent ${dollars:.4f}{parts:aside}.",
        "invariants reused": "{scorer} is unchanged since it passed the invariants; they were not run again.",
        "not timed": "{scorer} is the same as at {base}, so it was not timed.",
        "no base": "Latency was compared with no base: none was given (--rankgate-base REF).",
    },
    Section.DETAILS: {
        "coverage": lambda v: "\n".join(v.lines),
        "recall": "{source}: recall@{depth} is {recall:.4f}.",
        "lift": _lift,
        "forgiven at no cost": _forgiven,
        "unjudged queries": "{name}: {queries:queries} without labels left out.",
        "tie ranges": lambda v: (
            f"{v.name}: another order of tied scores could give "
            + ", ".join(f"{metric} {low:.4f} to {high:.4f}" for metric, low, high in v.ranges)
            + "."
        ),
        "code paths": "{scorer}: quality on the {quality} code path, latency and invariants on {shipped}.",
        "latency": _latency,
        "recorded timing": lambda v: (
            f"{v.scorer} took {duration(v.timing['median_ms'])} a query when it was "
            f"recorded, on {v.hardware}."
        ),
        "default": "Profile {profile}: the default is {name}.",
        "built-in cases": "Too few labels to judge sense, so built-in English cases were used.",
        "not measured": "{scorer}: latency not measured.",
    },
    Section.LEFT_OUT: {"left out": lambda v: f"{count(v.gates, 'gate')} left out by {v.by}."},
    None: {  # These stand in a failure.
        **drift.FAILURES,
        "queries added": "{subject} has no baseline for {queries:queries}: {queries:some}",
        "too little lift": "{subject} adds too little to the first stage's {metric}: {lift:+.4f}, limit {limit:+.4f}",
        "nothing answerable": "No passage meets any label for {subject}, so these gates measure nothing.",
        "fix labels": "An answer must be quoted word for word from one passage, and a file or an id named as the "
        "passages name it.",
        "pinned because": "Pinned because: {note}",
        "settings differ": "Settings that differ from the baseline's: {changes:some}",
        "stage differs": "Settings that differ from the frozen lists': {changes:some}",
        "packages differ": lambda v: (
            f"Packages that differ from the baseline's: {some(v.changes, MOST_PACKAGES)}."
        ),
        "stale index": "It still returns a quote that the documents no longer hold ({queries:some}), so its index may "
        "be stale.",
        "own labels": "{scorer} cannot be shown to meet its expectation over {over}: it made some of the labels.",
        "other labels": "Label with another judge, or give the expectation `datasets` that it did not label.",
        "weights differ": "The weights behind this model's name are not the baseline's ({before} -> {now}). Set "
        "`revision` to have the same ones everywhere.",
        "uncut": "The baseline is from a release that cut passages to 2,000 characters unasked. To keep that, add "
        "`max_chars: 2000` to the scorer's file.",
        "or the scorer": "If the scorer changed too, that may be why: old and new text cannot be compared.",
        "falls add up": "The baseline counts earlier falls within the limit, which add up until a gain or a reason.",
        "git cannot tell": "{why}",
        "inference": lambda v: "\n".join(evidence(Inference.model_validate(v.inference))),
        "expected means": lambda v: (
            f"  {v.over} {v.theirs:.4f}   {v.scorer} {v.ours:.4f}   limit {v.theirs + v.by:.4f}"
        ),
        "flip": "The default of profile {profile} changed: " + _CHANGE + ".",
        "no decision": "No decision about exactly this change is recorded.",
        "stale decision": "The decision about it is stale: {why:stale}.",
        "decided against": "The latest decision about it is {verdict}.",
        "no gate file": "No gate reads {pattern}.",
        "over budget": "{scorer} is over its budget: p95 {p95_ms:ms}, limit {limit:ms}.",
        "slower": "{scorer} is slower than at {base}: {ratio:ratio}; the limit is {limit:g}x.",
        "too noisy": "{scorer} is too noisy to judge against {base}: {ratio:ratio}; the limit is {limit:g}x. Run it "
        "on a quieter machine, or raise latency.max_rounds in suite.yaml.",
        "benchmark": "{scorer} is slower than in the saved benchmark: {why}",
        "invariant": "{scorer} fails the invariant {check}",
        # Advice: a sentence, and then a command on a line of its own.
        "restore or give a reason": "Restore the baseline, or let git read its history. If this is the first, say so:\n"
        "  {pytest} --rankgate-update --rankgate-reason 'the first baseline'",
        "record": "Record them; that needs no reason:\n  {pytest} --rankgate-update",
        "change limit": lambda v: (
            f"Fix it, or change the limit in suite.yaml and record why:\n  {v.pytest} -m {v.marker} {_WHY}{_base(v)}"
        ),
        "change pin": "Fix the scorer, or change the pin in {file} and record why:\n  {pytest} -m pinned "
        + _WHY,
        "change expectation": "Fix the scorer, or change the expectation in suite.yaml and record why:\n"
        "  {pytest} -k expectation " + _WHY,
        "restore limit": lambda v: (
            f"Put the limits back, or record why they may be looser:\n  {v.pytest} {_WHY}{_base(v)}"
        ),
        "decide": 'Change it back, or measure it (adding --overrule "why" to flip without an adopt):\n'
        "  {command} --record",
        "check": lambda v: f"Fix the scorer, then:\n  {rankgate_command(Path(), 'check', v.scorer)}",
        "restore gate file": "Restore its file in gates/, or stop ignoring it. To drop those gates, delete their "
        "baselines too.",
        "guard again": lambda v: (
            "Name their scorer, dataset, pin or probe in the suite again, or drop them:\n"
            f"  {v.pytest} {_WHY}{_base(v)}"
        ),
        "fix or give a reason": lambda v: (
            f"Fix the {v.cause} and run the gates again. If the loss is intended, record it:\n"
            f"  {v.pytest} {_WHY}{_base(v)}"
        ),
    },
}
_BY_KIND = {kind: words for kinds in WORDS.values() for kind, words in kinds.items()}


def sentence(fact: Fact, root: Path = Path()) -> str:
    """`root` is the suite that any command in it should name."""
    words, values = _BY_KIND[fact.kind], fact.values | {"pytest": pytest_command(root)}
    return _Template().format(words, **values) if isinstance(words, str) else words(SimpleNamespace(**values))
