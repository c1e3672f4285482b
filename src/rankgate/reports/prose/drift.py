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


def on_whose_labels(c: Inference) -> str:
    """To follow a verdict, wherever one appears."""
    return " (on model labels)" if c.judges else " (with no labels)" if not c.queries else ""


def drift_line(drift: Drift, metric: str = "nDCG@10") -> str:
    return (
        f"over {count(drift.queries, 'unlabelled query', 'unlabelled queries')}, the first passage changed for "
        f"{drift.top_changed:.1%}, and the top 10s share {drift.overlap:.1%}. At worst that costs "
        f"{drift.worst_loss:.4f} {metric}"
    )


def caveats(c: Inference, metric: str) -> Iterator[str]:
    """What a verdict rests on, besides people's labels."""
    if c.drift:
        line = drift_line(c.drift, metric)
        if c.goal is Goal.BETTER:
            yield f"{line[0].upper()}{line[1:]}. Only labels can show that one is better."
        else:
            yield f"{line[0].upper()}{line[1:]}. The bound takes each of them at its worst, and at its best."
        if c.verdict is Verdict.INCONCLUSIVE and c.drift.moved_most:
            yield f"Label these first, with `rankgate label` or `rankgate review`: {some(c.drift.moved_most, 10)}."
        elif c.verdict is Verdict.INCONCLUSIVE and c.goal is Goal.NO_WORSE and c.margin and not c.withheld:
            yield f"Even identical rankings need about {3 / c.margin:,.0f} queries."
    if c.judges:
        yield f"This rests on labels that a model made ({some(c.judges)}), which are weaker evidence than people's."
    if c.withheld:
        yield _WITHHELD[c.withheld]


def labelling_lines(labelling: Labelling, challenger: str) -> Iterator[str]:
    shares = ", and ".join(f"{share:.1%} of {name}'s" for name, share in labelling.unjudged.items())
    yield f"Unjudged passages in the top 10: {shares}. They count as irrelevant."
    if labelling.pooled and any(labelling.unjudged.values()):
        yield (
            "These labels come from a pool, so that counts against a system that was not in it. To judge only the new "
            f"passages: rankgate label --judge SPEC --scorer {shlex.quote(challenger)}"
        )
    if each := labelling.agreement:
        kappa, relevant = (
            "undefined" if k is None else f"{k:.2f}" for k in (each.kappa, each.kappa_relevant)
        )
        yield (
            f"People gave the model's grade to {each.same:.0%} of {count(each.pairs, 'pair')}. "
            f"Cohen's kappa is {kappa} (0 is chance, 1 is perfect), and {relevant} on whether the grade is 2 or more."
        )
    if labelling.corrected:
        yield from _audit(labelling.corrected)


def _audit(c: Corrected) -> Iterator[str]:
    by_model = f"DCG@10 is {c.model_delta:+.3f} under the model's grades"
    if not c.answers:
        yield f"{by_model}. Nobody has checked them for this decision: `rankgate review` draws the pairs."
    else:
        yield f"{by_model}, and {c.delta:+.3f} corrected by people's grades of {c.answers:,} of {c.pairs:,} pairs."
    if c.safe_low is not None:
        yield (
            f"From the first {c.bound_at:,} draws, the true difference in DCG@10 is very likely between "
            f"{c.safe_low:+.3f} and {c.safe_high:+.3f}. "
            f"With a margin of {c.margin:g}, the corrected verdict is {c.verdict}."
        )
    if c.verdict is not Verdict.INCONCLUSIVE:
        return
    if c.next_look:
        yield f"The next bound comes at {count(c.next_look, 'answer')}."
    audit, full = c.answers_to_settle, c.in_full_to_settle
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
