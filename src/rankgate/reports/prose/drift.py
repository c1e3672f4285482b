"""Drift, a model's labels and people's audit of them, in words."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from rankgate.stats.audit import Corrected
from rankgate.stats.drift import Drift
from rankgate.stats.label_evidence import Labelling
from rankgate.stats.verdict import Goal, Inference, Verdict
from rankgate.words import count, some

_WITHHELD = {
    "own labels": "There is no verdict, because the side that would win made the labels itself. Label with another "
    "judge, or have people check them with `rankgate review`.",
    "contradicted": "The model's labels would adopt, but people's answers contradict them.",
    "not audited": "The profile requires a verdict that people's answers have corrected, and there is none yet.",
    "unjudged": "There is no verdict, because more of the losing side's top 10 has no label, and counts as irrelevant.",
    "by people": "The verdict is the corrected one, from people's answers.",
}


def on_whose_labels(quality: Inference) -> str:
    """Return the note that follows a verdict, wherever one appears, unless it rests on people's labels."""
    if quality.judges:
        return " (on model labels)"
    if not quality.queries:
        return " (with no labels)"
    return ""


def drift_line(drift: Drift, metric: str = "nDCG@10") -> str:
    return (
        f"over {count(drift.queries, 'unlabelled query', 'unlabelled queries')}, the first passage changed for "
        f"{drift.top_changed:.1%}, and the top 10s share {drift.overlap:.1%}. At worst that costs "
        f"{drift.worst_loss:.4f} {metric}"
    )


def caveats(quality: Inference, metric: str) -> Iterator[str]:
    """Yield what a verdict rests on, besides people's labels."""
    drift = quality.drift
    if drift:
        line = drift_line(drift, metric)
        line = line[0].upper() + line[1:]
        if quality.goal is Goal.BETTER:
            yield f"{line}. Only labels can show that one is better."
        else:
            yield f"{line}. The bound takes each of them at its worst, and at its best."
        undecided = quality.verdict is Verdict.INCONCLUSIVE
        if undecided and drift.moved_most:
            yield f"Label these first, with `rankgate label` or `rankgate review`: {some(drift.moved_most, 10)}."
        elif undecided and quality.goal is Goal.NO_WORSE and quality.margin and not quality.withheld:
            yield f"Even identical rankings need about {3 / quality.margin:,.0f} queries."
    if quality.judges:
        judges = some(quality.judges)
        yield f"This rests on labels that a model made ({judges}), which are weaker evidence than people's."
    if quality.withheld:
        yield _WITHHELD[quality.withheld]


def labelling_lines(labelling: Labelling, challenger: str) -> Iterator[str]:
    shares = ", and ".join(f"{share:.1%} of {name}'s" for name, share in labelling.unjudged.items())
    yield f"Unjudged passages in the top 10: {shares}. They count as irrelevant."
    if labelling.pooled and any(labelling.unjudged.values()):
        yield (
            "These labels come from a pool, so that counts against a system that was not in it. To judge only the new "
            f"passages: rankgate label --judge SPEC --scorer {shlex.quote(challenger)}"
        )
    agreement = labelling.agreement
    if agreement:
        kappa = _kappa_text(agreement.kappa)
        relevant = _kappa_text(agreement.kappa_relevant)
        yield (
            f"People gave the model's grade to {agreement.same:.0%} of {count(agreement.pairs, 'pair')}. "
            f"Cohen's kappa is {kappa} (0 is chance, 1 is perfect), and {relevant} on whether the grade is 2 or more."
        )
    if labelling.corrected:
        yield from _audit(labelling.corrected)


def _kappa_text(kappa: float | None) -> str:
    return "undefined" if kappa is None else f"{kappa:.2f}"


def _audit(corrected: Corrected) -> Iterator[str]:
    by_model = f"DCG@10 is {corrected.model_delta:+.3f} under the model's grades"
    if not corrected.answers:
        yield f"{by_model}. Nobody has checked them for this decision: `rankgate review` draws the pairs."
    else:
        checked = f"{corrected.answers:,} of {corrected.pairs:,} pairs"
        yield f"{by_model}, and {corrected.delta:+.3f} corrected by people's grades of {checked}."
    if corrected.safe_low is not None:
        yield (
            f"From the first {corrected.bound_at:,} draws, the true difference in DCG@10 is very likely between "
            f"{corrected.safe_low:+.3f} and {corrected.safe_high:+.3f}. "
            f"With a margin of {corrected.margin:g}, the corrected verdict is {corrected.verdict}."
        )
    if corrected.verdict is not Verdict.INCONCLUSIVE:
        return
    if corrected.next_look:
        yield f"The next bound comes at {count(corrected.next_look, 'answer')}."
    audit = corrected.answers_to_settle
    full = corrected.in_full_to_settle
    if audit and full:
        cheaper = "The audit" if audit <= full else "Labelling in full"
        yield (
            f"{cheaper} is cheaper here: about {audit:,} answers in the audit would settle it, or about {full:,} for "
            "both top 10s of a sample of the queries."
        )
    elif audit:
        yield f"The audit is cheaper here: about {audit:,} answers would settle it."
    elif full:
        yield f"Labelling in full is cheaper here: about {full:,} answers, for both top 10s of a sample of the queries."
    else:
        yield "Neither the audit nor labelling in full is likely to settle it on so few queries."


def drift_of(subject: str, base: str, drift: Drift) -> str:
    """Return whose rankings drifted, from what, and how far."""
    against = f", against {base}" if base else ""
    return f"{subject}{against}: {drift_line(drift)}"
