"""A loss in words: in a failure, and in the short form that stands beside a reason."""

from __future__ import annotations

from collections.abc import Sequence

from rankgate.stats.figures import Loss
from rankgate.words import queries, some


def headline(loss: Loss, subject: str) -> str:
    many = queries(len(loss.names))
    names = some(loss.names)
    return {
        "mean": f"{loss.measure} fell for {subject}",
        "slice": f"{loss.measure} fell in the slice {names} for {subject}",
        "query": f"{many} lost {loss.limit:g} {loss.measure} or more (the limit) for {subject}",
        "lift": f"{subject} no longer beats the first stage on {loss.measure}",
        "pin": f"The pinned query {names} is below its floor for {subject}",
        "probe": f"The {names} probe got worse for {subject}, on {loss.measure}",
        "unanswered": f"{many} no longer got a relevant candidate from {subject}",
        "answers": f"Fewer queries get their answer from {subject}",
        "empty": f"More queries get nothing at all from {subject}",
        "context": f"{subject} returns more text: characters for each query",
        "removed": f"{many} that {subject} had a baseline for went missing or changed text: {names}",
        "weakened": f"For {many} of {subject}, a label was removed or weakened, or its quote is no longer in "
        f"the documents: {names}",
        "noise": f"The allowance for noise of {subject} is wider: {loss.before or 'default'} -> {loss.now:g}",
        "drift": f"Queries of {subject} have drifted, and their stored rankings cannot be scored under their first "
        f"labels. At worst that costs {loss.now:.4f} {loss.measure}; the limit is {loss.limit:g}",
        "loosened": f"Limits are looser than those that were recorded: {some(loss.names, 20)}",
        "unguarded": f"No gate uses these baselines: {some(loss.names, 20)}",
        "unknown": f"Git cannot tell whether {subject} had a baseline, so this could hide a loss",
    }[loss.kind]


def figures(loss: Loss) -> str:
    has_figures = loss.measure and loss.kind not in ("query", "unanswered", "drift")
    return f"baseline {loss.before:.4f}   now {loss.now:.4f}   limit {loss.limit:.4f}" if has_figures else ""


def in_short(losses: Sequence[Loss]) -> str:
    """Return the losses on one line, with all the slices together at its end."""
    parts = []
    slices: list[str] = []
    for loss in losses:
        if loss.kind == "slice":
            slices += loss.names
        else:
            parts.append(_short(loss))
    if slices:
        distinct = list(dict.fromkeys(slices))
        parts.append(f"slices {some(distinct, 3)}")
    return "; ".join(parts)


def _short(loss: Loss) -> str:
    many = queries(len(loss.names))
    names = some(loss.names)
    change = f"{loss.measure} {loss.before:.4f} -> {loss.now:.4f}"
    return {
        "query": f"{many} by {loss.limit:g} {loss.measure} or more ({names})",
        "lift": "the lift over the first stage, to below zero",
        "pin": f"the pin {names}, {change}",
        "unanswered": f"{many} to no relevant candidate ({names})",
        "removed": f"{many} removed ({names})",
        "weakened": f"the labels of {many} ({names})",
        "noise": f"the allowance for noise, {loss.before or 'default'} -> {loss.now:g}",
        "drift": f"drift that costs up to {loss.now:.4f} {loss.measure}",
        "loosened": f"the limits {some(loss.names, 20)}",
        "unguarded": f"{names or 'all of it'} no longer guarded",
        "unknown": "what git could not tell",
    }.get(loss.kind, change)
